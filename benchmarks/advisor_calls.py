"""Time `Advisor.recommend` on the JSON list of request bodies in stdin: `python advisor_calls.py RUN`.

`benchmarks.advisor_speed` runs this file with another commit's packages, so it uses only the public API.
"""

import json
import sys
import time
from pathlib import Path

from models.advisor import Advisor


def convert_body(body):
    """Return the arguments of `Advisor.recommend` for a body of `POST /recommend` that has only user messages."""
    said = [message["text"] for message in body.get("messages", [])]
    return {"said": said, "user": body.get("user_id"), "tail": body["tail"], "items": body.get("items", [])}


def measure_calls(function, inputs, request_count):
    """Return the CPU and wall milliseconds per request of calling `function` on each of `inputs`."""
    start_times = time.process_time(), time.perf_counter()
    for value in inputs:
        function(value)
    durations = time.process_time() - start_times[0], time.perf_counter() - start_times[1]
    return {
        name: round(1000 * seconds / request_count, 2) for name, seconds in zip(["CPU", "wall"], durations, strict=True)
    }


def main():
    advisor, calls = Advisor(Path(sys.argv[1])), list(map(convert_body, json.load(sys.stdin)))
    warm_up_count = len(calls) // 4
    for arguments in calls[:warm_up_count]:
        advisor.recommend(**arguments)
    timed_calls = calls[warm_up_count:]
    print(json.dumps(measure_calls(lambda arguments: advisor.recommend(**arguments), timed_calls, len(timed_calls))))


if __name__ == "__main__":
    main()

"""Kill `tailgraph serve` with SIGKILL under concurrent posts, and count the acknowledged events that are lost.

    python -m benchmarks.service_kills RUN [--kills 50] [--workers 2]

The service uses a temporary workspace. After each restart, the clients repeat the posts that got no response.
"""

import argparse
import http.client
import json
import os
import random
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial

from graphstore.events import open_run_log
from graphstore.workspace import Workspace

CLIENT_COUNT = 4
TIMEOUT_SECONDS = 120
ITEM_INTERVAL = 4  # every fourth post of a client is an item, and the others are orders of that item


class PostingClient:
    """A client that posts a numbered sequence of events, and advances only when one is acknowledged."""

    def __init__(self, name, token):
        self._name, self._headers = name, {"Content-Type": "application/json", "Authorization": f"Bearer {token}"}
        self.acknowledged_records = []
        self.repeated_count = 0  # of posts that were stored although the service was killed before it responded

    def post_next_event(self, connection):
        """Post the first event that has not been acknowledged."""
        index = len(self.acknowledged_records)
        record = {"item_id": f"{self._name}-item-{index // ITEM_INTERVAL}"}
        record |= {"user_id": f"{self._name}-user-{index}"} if index % ITEM_INTERVAL else {"title": f"Product {index}"}
        connection.request("POST", "/feedback" if "user_id" in record else "/items", json.dumps(record), self._headers)
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        receipt = json.loads(body)
        assert not receipt.get("unknown_ids"), f"the service has lost the item of {record}"
        self.repeated_count += receipt["repeated"]
        self.acknowledged_records.append(record)

    def post_until_disconnected(self, url, acknowledgements):
        """Post events to `url`, and release the semaphore `acknowledgements` after each one."""
        with closing(connect(url)) as connection, suppress(ConnectionError, http.client.HTTPException):
            while True:
                self.post_next_event(connection)
                acknowledgements.release()


def connect(url):
    return http.client.HTTPConnection(url.removeprefix("http://"), timeout=TIMEOUT_SECONDS)


def count_events_after_kills(open_service, event_log, token, kill_count, max_post_count):
    """Kill the service `kill_count` times, each after 1 to `max_post_count` acknowledgements, and check `event_log`.

    `open_service` returns a context manager that yields the URL of a new service, and kills the service on exit.
    """
    rng, clients = random.Random(0), [PostingClient(f"client{index}", token) for index in range(CLIENT_COUNT)]
    with ThreadPoolExecutor(CLIENT_COUNT) as executor:
        for _ in range(kill_count):
            acknowledgements = threading.Semaphore(0)
            with open_service() as url:
                futures = [executor.submit(client.post_until_disconnected, url, acknowledgements) for client in clients]
                is_responsive = all(
                    acknowledgements.acquire(timeout=TIMEOUT_SECONDS) for _ in range(rng.randint(1, max_post_count))
                )
            for future in futures:
                future.result()
            assert is_responsive
    with open_service() as url, closing(connect(url)) as connection:
        for client in clients:
            client.post_next_event(connection)
    acknowledged = Counter(
        (record["item_id"], record.get("user_id")) for client in clients for record in client.acknowledged_records
    )
    stored = Counter((change.item_id, None) for change in event_log.read_item_changes(0))
    stored.update((row.item_id, row.user_id) for row in event_log.read_contents(sys.maxsize).feedback)
    return {
        "acknowledged": acknowledged.total(),
        "stored before their acknowledgement": sum(client.repeated_count for client in clients),
        "lost": (acknowledged - stored).total(),
        "duplicated": (stored - acknowledged).total(),
    }


@contextmanager
def open_service_process(command, environment):
    """Run `command` in a new process group, yield the URL that it prints, and send SIGKILL to the group."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, start_new_session=True) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    run_directory, token = Workspace.at().find_run(arguments.run), secrets.token_urlsafe()
    command = ["tailgraph", "serve", run_directory, "--port=0", f"--workers={arguments.workers}", "--json"]
    with tempfile.TemporaryDirectory() as home_directory:
        environment = os.environ | {"TAILGRAPH_HOME": home_directory, "TAILGRAPH_TOKEN": token}
        event_log = open_run_log(Workspace.at(home_directory), run_directory)
        open_service = partial(open_service_process, command, environment)
        counts = count_events_after_kills(open_service, event_log, token, arguments.kills, max_post_count=200)
    print(f"{arguments.kills} kills of {arguments.workers} workers under {CLIENT_COUNT} clients. Events: {counts}")
    sys.exit(bool(counts["lost"] or counts["duplicated"]))


if __name__ == "__main__":
    main()

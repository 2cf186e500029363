"""`tailgraph demo`: a short training on the bundled sample, followed by example recommendations."""

from tailgraph.cli.commands.run import run_pipeline
from tailgraph.cli.lists import print_recommendations, serialize_recommendations
from tailgraph.cli.options import DeviceOption, JsonOption
from tailgraph.cli.output import print_json, print_text
from tailgraph.cli.results import build_run_report, print_results
lazy from flows.jobs.training import TrainingJob
lazy from graphstore.manifest import make_built_in_reference
lazy from models.advisor import Advisor

_SHORT_TRAINING_OVERRIDES = {"members": 1, "epochs": 4, "refit": False}
_EXAMPLE_MESSAGES = (
    "I loved Alien and The Thing. Anything else that scary?",
    "My kids keep watching Toy Story, so we need another animation.",
    "something like the matrix but funnier, and no horror",
)


def demo(device: DeviceOption = "auto", as_json: JsonOption = False) -> None:
    """Run the full pipeline on the bundled sample, and show recommendations."""
    job = TrainingJob(make_built_in_reference("sample"), overrides=_SHORT_TRAINING_OVERRIDES, device=device)
    job.validate_options()
    run_directory = run_pipeline(job)
    advisor = Advisor(run_directory)
    items_by_message = {message: advisor.recommend([message], k=5) for message in _EXAMPLE_MESSAGES}
    if as_json:
        examples = [
            {"said": message, "items": serialize_recommendations(items)} for message, items in items_by_message.items()
        ]
        print_json(build_run_report(run_directory) | {"recommendations": examples})
        return
    print_results(run_directory, as_json=False)
    for message, items in items_by_message.items():
        print_text(f'\n"{message}"')
        print_recommendations(items)
    print_text("\nTry your own: tailgraph chat latest")

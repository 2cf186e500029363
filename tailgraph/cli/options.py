"""The arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

_DATASET_HELP = "A dataset.toml, its directory, or a built-in name, such as sample or redial."

DatasetArgument = Annotated[str, Argument(metavar="DATASET", help=_DATASET_HELP)]
OptionalDatasetArgument = Annotated[
    str | None, Argument(metavar="DATASET", help=f"{_DATASET_HELP} Not needed with --resume.")
]
RunArgument = Annotated[str, Argument(metavar="RUN", help="A run's id or directory, `latest`, or `latest:DATASET`.")]

JsonOption = Annotated[bool, Option("--json", help="Print only one JSON value on standard output.")]
DataOption = Annotated[
    str | None,
    Option(
        "--data",
        metavar="DIRECTORY",
        help="The directory of the built-in datasets. Default: TAILGRAPH_DATA; if that is unset, they are downloaded.",
    ),
]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Set an option, as in graph.hops=1. Repeatable.")
]
ForceOption = Annotated[
    bool,
    Option(
        "--force",
        help="Accept a much smaller source, the replacement of another dataset of this name, "
        "and the loss of other applications' data in Neo4j.",
    ),
]
ModelOption = Annotated[
    str | None,
    Option(
        "--model", metavar="NAME", help="The model to train. Default: hycorec if the dataset has dialogues, else awing."
    ),
]
PresetOption = Annotated[
    str | None, Option("--preset", metavar="NAME", help="A named set of options, such as paper, or a .toml file.")
]
SeedOption = Annotated[int | None, Option("--seed", metavar="N", help="The random seed. Default: 0.")]
DeviceOption = Annotated[
    str, Option("--device", metavar="DEVICE", help="cpu, cuda, cuda:N, or auto to use a GPU if one is available.")
]
TailOption = Annotated[
    float | None,
    Option(
        "--tail",
        metavar="X",
        help="The tail penalty: 0 keeps the model's ranking, and 1 makes it at least as niche as the user's items.",
    ),
]
ResumeOption = Annotated[
    str | None,
    Option("--resume", metavar="RUN", help="Resume a run: its id or directory, or `latest[:DATASET]`."),
]

"""`tailgraph fetch-encoder`: download a pretrained text encoder, which training never does."""

from typing import Annotated

import typer

from tailgraph.cli.options import JsonOption
from tailgraph.cli.output import print_json, print_text
lazy from models.text import encoder_files

_EncoderArgument = Annotated[
    str | None,
    typer.Argument(help="A Hugging Face name, with an optional @REVISION. Defaults to the encoder for English."),
]


def fetch_encoder(encoder: _EncoderArgument = None, as_json: JsonOption = False) -> None:
    """Download a text encoder, for titles, descriptions, reviews and messages."""
    reference = encoder_files.get_default_reference("en") if encoder in (None, encoder_files.AUTO) else encoder
    files = encoder_files.fetch_encoder(reference)
    if as_json:
        print_json({"encoder": files.reference, "directory": str(files.directory)})
    else:
        print_text(f"The text encoder is in {files.directory}")

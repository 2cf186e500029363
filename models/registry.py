"""Look up models by name, among the built-in models and the entry points of installed packages.

A run stores its model's name and never a module path, so opening a run can import only a registered model.
"""

import hashlib
import inspect
import re
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal

from graphstore.errors import InputError
from models.awing.config import AWINGConfig
from models.baselines.config import BPRMFConfig, ESAMConfig, IPSConfig, KTUPConfig, LightGCNConfig, SASRecConfig
from models.config import DataSourceConfig, ModelConfig
from models.hycorec.config import HyCoRecConfig

ENTRY_POINT_GROUP = "tailgraph.models"
_MODEL_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]*")  # the name becomes part of directory names and weight keys


@dataclass(frozen=True)
class ModelEntry:
    """A registered model: where its class is defined, its options and the data that it trains on."""

    class_path: str | None  # "MODULE:CLASS", or None for a baseline that the ranker always includes
    config_class: type[ModelConfig]
    learns_from: Literal["dialogues", "interactions", "either"]
    default_preset: str | None = None  # the stem of the file in presets/ that applies if no preset is requested
    source_digest: str | None = None  # of the class's source file, which can change independently of tailgraph

    def load_class(self) -> Any:
        """Import and return the model's class, or None if there is no `class_path`."""
        return resolve_name(self.class_path) if self.class_path else None


# A "MODULE:CLASS" string is a valid entry too. These entries repeat their classes' attributes, so that validating a
# plan does not import torch.
BUILT_IN: dict[str, ModelEntry | str] = {
    "hycorec": ModelEntry("models.hycorec.model:HyCoRec", HyCoRecConfig, "dialogues"),
    "mhim": ModelEntry("models.hycorec.model:HyCoRec", HyCoRecConfig, "dialogues", "hycorec.mhim"),
    "kbrd": ModelEntry("models.hycorec.model:HyCoRec", HyCoRecConfig, "dialogues", "hycorec.kbrd"),
    "sasrec": ModelEntry("models.baselines.sasrec:SASRec", SASRecConfig, "dialogues"),
    "repeat": ModelEntry(None, ModelConfig, "dialogues"),
    "awing": ModelEntry("models.awing.model:AWING", AWINGConfig, "interactions"),
    "bprmf": ModelEntry("models.baselines.factors:BPRMF", BPRMFConfig, "interactions"),
    "lightgcn": ModelEntry("models.baselines.factors:LightGCN", LightGCNConfig, "interactions"),
    "ktup": ModelEntry("models.baselines.ktup:KTUP", KTUPConfig, "interactions"),
    "ips-cn": ModelEntry("models.baselines.factors:IPSCN", IPSConfig, "interactions"),
    "esam": ModelEntry("models.baselines.factors:ESAM", ESAMConfig, "interactions"),
    "item-knn": ModelEntry("models.baselines.neighbours:ItemKNN", ModelConfig, "interactions"),
    "ease-graph": ModelEntry("models.baselines.neighbours:GraphEASE", ModelConfig, "interactions"),
    "ease": ModelEntry(None, DataSourceConfig, "either"),
    "popularity": ModelEntry(None, DataSourceConfig, "either"),
}


def list_model_names() -> list[str]:
    """Return the names of the built-in models, followed by the sorted names of installed models."""
    return [*dict.fromkeys([*BUILT_IN, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)])]


def find_model(name: str, *, for_saved_run: bool = False) -> ModelEntry:
    """Return the entry registered as `name`, or raise `InputError` if there is not exactly one.

    With `for_saved_run`, a built-in model takes precedence, so that no installed package can stop its runs opening.
    """
    entries = [BUILT_IN[name]] if name in BUILT_IN else []
    if not (for_saved_run and entries):
        entries += sorted({entry_point.value for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name)})
    if len(entries) > 1:
        first_model = entries[0] if name not in BUILT_IN else "a built-in model"
        raise InputError(f"Both {first_model} and {entries[1]} are registered as '{name}'. Rename one of them.")
    if not entries:
        raise InputError(
            f"The run's model '{name}' is not installed. "
            f"Install the package that declares it as a `{ENTRY_POINT_GROUP}` entry point."
            if for_saved_run
            else f"Unknown model '{name}'. Choose one of {', '.join(list_model_names())}."
        )
    return entries[0] if isinstance(entries[0], ModelEntry) else _build_entry(name, entries[0])


def _build_entry(name: str, class_path: str) -> ModelEntry:
    """Import and validate the class at `class_path`, and build its entry from its attributes."""
    from models.counting import Counting  # imported lazily, because these three import torch
    from models.dialogues.network import DialogueNetwork
    from models.interactions.network import UserNetwork

    if not _MODEL_NAME_PATTERN.fullmatch(name):
        raise InputError(f"Invalid model name '{name}' for {class_path}. Use lowercase letters, digits, - and _.")
    try:
        model_class = resolve_name(class_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The model '{name}' is registered as {class_path}, which cannot be imported: {error}"
        ) from None
    allowed_bases: list[Any] = [Counting, DialogueNetwork, UserNetwork]
    base_class = next(
        (base for base in allowed_bases if isinstance(model_class, type) and issubclass(model_class, base)), None
    )
    if base_class is None:
        raise InputError(f"{class_path} must be a subclass of Counting, DialogueNetwork or UserNetwork.")
    if inspect.isabstract(model_class):
        raise InputError(f"{class_path} does not implement the method {min(model_class.__abstractmethods__)}.")
    if not issubclass(model_class.Config, base_class.Config):
        raise InputError(f"The Config of {class_path} must be a subclass of {base_class.__name__}.Config.")
    if getattr(model_class, "learns_from", None) not in ("dialogues", "interactions"):
        raise InputError(f'{class_path} must set learns_from to "dialogues" or "interactions".')
    source_digest = hashlib.sha256(Path(inspect.getfile(model_class)).read_bytes()).hexdigest()[:16]
    return ModelEntry(class_path, model_class.Config, model_class.learns_from, source_digest=source_digest)

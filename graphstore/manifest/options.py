"""The option tables of a manifest, which `--set` can override."""

from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from graphstore.filesystem.settings import FOLD_COUNT, Settings
from graphstore.manifest.source import NameList

_DEFAULT_COLD_SHARE = 0.1


class GraphOptions(Settings):
    """The `[graph]` table: the extent of the knowledge graph and the derived nodes to materialize."""

    hops: int = Field(2, ge=0, le=16)  # depth to which hyperedges grow
    hub_degree: int = Field(50, ge=0)  # a node with more neighbours is a hub, which is not expanded
    members: int = Field(16, ge=1)  # maximum number of members that one hop adds to a hyperedge
    popularity_levels: int = Field(6, ge=1, le=100)
    hyperedges: NameList = ("dialogue", "entity", "word", "review")

    @property
    def ingest_hops(self) -> int:
        """Return the number of hops to ingest. It is at least 1, as models use the items' facts even if `hops` is 0."""
        return max(self.hops, 1)


class LinkOptions(Settings):
    """The `[link]` table: how catalogue items are linked to knowledge graph entities."""

    titles: bool = True  # whether to match an item by title when nothing else identifies its entity
    type: NameList = ()  # entity types of the items; inferred if empty


class SplitOptions(Settings):
    """The `[split]` table: the interaction filters, and how the interactions are split."""

    method: Literal["given", "folds", "last", "time", "leave-one-out", "cold-items"] | None = None
    fold: int = Field(0, ge=0, lt=FOLD_COUNT)
    test_start: datetime | None = None  # for "time", in place of `test_share`
    test_share: float = Field(0.2, ge=0, lt=1)
    validation_share: float = Field(0.1, gt=0, lt=1)
    cold_share: float | None = Field(None, ge=0, lt=1)  # of the items; it applies with every method
    min_rating: float | None = None
    core: int = Field(0, ge=0)  # k of the k-core: minimum interaction count of a user or an item

    @field_validator("test_start")
    @classmethod
    def _assume_utc(cls, time: datetime | None) -> datetime | None:
        return time and time.replace(tzinfo=time.tzinfo or UTC)

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.test_share + self.validation_share >= 1:
            raise ValueError("`test_share` and `validation_share` must add up to less than 1")
        if self.test_start and self.base_method != "time":
            raise ValueError(f'`test_start` needs method = "time", not "{self.method}"')
        return self

    @property
    def base_method(self) -> str | None:
        """Return the method for the pairs of items that are not cold, or None if the data decides it."""
        if self.method not in (None, "cold-items"):
            return self.method
        return "time" if self.test_start else "folds" if "fold" in self.model_fields_set else None

    @property
    def cold_item_share(self) -> float:
        """Return the share of the items whose pairs are all in the test split."""
        return _DEFAULT_COLD_SHARE * (self.method == "cold-items") if self.cold_share is None else self.cold_share

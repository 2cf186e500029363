"""The result types of `Advisor`. `dataclasses.asdict` converts each to JSON-serializable values."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Node:
    """A node of the graph."""

    name: str
    label: str  # Item, Entity, Concept or Popularity
    item_id: str | None  # None unless the label is Item


@dataclass(frozen=True)
class GraphPath:
    """The path that supports a reason. It starts at the recommended item; `edges[i]` links nodes i and i + 1."""

    aspect: str  # the term of the model's score, or "request" or "description" if only the user's words support it
    nodes: list[Node]
    edges: list[str]  # labels for display, such as `record label`


@dataclass(frozen=True)
class Recommendation:
    """A recommended item, with its score and the reasons for it."""

    item_id: str
    title: str
    score: float  # after constraints and the tail penalty; comparable only within one list
    reasons: list[str]
    popularity_level: int  # 1 is the least popular
    paths: list[GraphPath]  # aligned with `reasons`
    is_popular: bool  # as in `Item`


class Ranking(list[Recommendation]):
    """Recommendations, best first. `unknown_ids` are the item and user ids of the request that were skipped."""

    def __init__(self, recommendations: Iterable[Recommendation] = (), unknown_ids: Iterable[str] = ()) -> None:
        super().__init__(recommendations)
        self.unknown_ids = list(dict.fromkeys(unknown_ids))


@dataclass(frozen=True)
class Answer:
    """The assistant's next message and the current recommendations, best first."""

    reply: str
    items: list[Recommendation]
    unknown_ids: list[str] = field(default_factory=list)  # as in `Ranking`


@dataclass(frozen=True)
class Item:
    """An item of the catalogue."""

    item_id: str
    title: str
    popularity_level: int  # 1 is the least popular
    is_popular: bool  # whether it is among the most popular 20% of the catalogue; all other items are the long tail


@dataclass(frozen=True)
class Member(Node):
    """A node of a hyperedge."""

    hop: int  # the distance from the anchor


@dataclass(frozen=True)
class Hyperedge:
    """A set of related nodes, such as an entity's neighbourhood or the items of a dialogue."""

    kind: str
    anchor: str | None  # the name of the member at hop 0, if there is one
    members: list[Member]
    kind_total: int  # the number of hyperedges of this kind around the item, including those that are not returned


@dataclass(frozen=True)
class About:
    """A summary of a run."""

    dataset: str
    model: str
    items: int  # the size of the catalogue
    tail: float  # the default tail penalty
    popularity_levels: int  # the highest popularity level
    examples: list[str]  # user messages that this run parses unambiguously

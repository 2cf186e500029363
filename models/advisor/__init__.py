"""The recommendation API behind the commands and the HTTP service. It needs only a run directory."""

from models.advisor.advisor import Advisor, Query
from models.advisor.list_options import ListOptions
from models.chat.state import Turn
from models.explanation.catalogue import UnknownItemError
from models.explanation.types import About, Answer, GraphPath, Hyperedge, Item, Member, Node, Ranking, Recommendation

__all__ = [
    "About",
    "Advisor",
    "Answer",
    "GraphPath",
    "Hyperedge",
    "Item",
    "ListOptions",
    "Member",
    "Node",
    "Query",
    "Ranking",
    "Recommendation",
    "Turn",
    "UnknownItemError",
]

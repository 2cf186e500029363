"""Types for the input and the result of parsing a message."""

from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from graphstore.mentions.stance import Stance
from graphstore.mentions.titles import TitleMention


class LinkedEntities(NamedTuple):
    """The entities that items are linked to. Each field is indexed by node."""

    genres: Mapping[int, str]
    names: Mapping[int, str]  # people, companies and all other entities that are not genres
    item_counts: Sequence[int]  # the number of items linked to each node


class TopicKind(Enum):
    """The kind of property that a topic selects items by."""

    GENRE = auto()  # `horror`
    MOOD = auto()  # `funny`, which maps to genres
    NAME = auto()  # a person, company or other named entity: `Tom Cruise`
    WORD = auto()  # a word of the items' descriptions that is rejected or allowed: `no zombies`
    YEARS = auto()  # `from the 80s`
    POPULARITY = auto()  # `obscure`
    SEQUEL = auto()  # `sequels`
    SAME_ROLE = auto()  # `the same director`; `Topic.role` is `director`, `writer`, `author` or `starring`


class Topic(NamedTuple):
    """A property of items, such as a genre, a person or a period."""

    kind: TopicKind
    name: str  # the text that a reply uses for it
    nodes: frozenset[int] = frozenset()  # an item matches if it is linked to any of these entities
    # An inclusive range of years. If the upper bound is at most 1, quantiles of the years or of the popularity.
    bounds: tuple[float, float] = (0, 0)
    role: str = ""  # the predicate that the message implies, such as `director` for `directed by`
    # For a mood that varies in degree within a genre, such as `gory`: the words that indicate it in an item's text.
    keywords: tuple[str, ...] = ()


class Connector(Enum):
    """The relation of a topic to the previous topic of its message."""

    NONE = auto()  # an independent condition: `Tom Hanks and Meg Ryan`
    QUALIFIER = auto()  # one condition that requires both: `comedies with Adam Sandler`
    ALTERNATIVE = auto()  # one condition that accepts either: `horror or a thriller`, `horror and comedy`


class TopicMention(NamedTuple):
    """A topic in a message, with its character offsets."""

    start: int
    end: int
    topic: Topic
    is_hard_constraint: bool = False  # no model infers it from the text, as for a comparative or a period
    is_exclusive: bool = False  # `only horror`
    connector: Connector = Connector.NONE


class DialogueAct(Enum):
    """The purpose of a message."""

    RESTART = auto()  # clears the dialogue state
    WHY = auto()  # asks for the reasons for a recommendation
    ASK = auto()  # asks about an item
    MORE = auto()  # asks for other items
    REQUEST = auto()  # asks for a recommendation
    THANKS = auto()
    GREET = auto()
    OTHER = auto()


class ItemReference(NamedTuple):
    """A phrase, such as `the second one`, that refers to items in the assistant's last message."""

    start: int
    end: int
    positions: tuple[int, ...]  # indices into those items, where -1 is the last; empty for all of them
    is_ordinal: bool = True  # false for a pronoun, such as `it` or `those`


class ParsedMessage(NamedTuple):
    """The mentions of a message, each with the user's stance and in text order, and its dialogue act."""

    titles: list[tuple[TitleMention, Stance]]
    topics: list[tuple[TopicMention, Stance]]
    references: list[tuple[ItemReference, Stance]]
    act: DialogueAct
    # The words that describe requested content by plot, subject, mood or use, in text order: `gangster films`. They
    # exclude titles, rejections, periods, references and request phrasing. Plain genres and names are no description.
    description: str
    is_replacement: bool  # the request replaces the earlier one: `actually a thriller instead`
    is_refinement: bool  # the request narrows the earlier one: `set in New York`, `but darker`
    version_hint: str  # a year, `original`, `remake`, `other` or empty: `no, the 1958 one`
    is_correction: bool  # `sorry, I meant The Fly (1958)`
    repeats_stance: bool  # `that one too`
    series_titles: list[TitleMention]  # the `titles` that stand for their entire series: `all the Harry Potter films`

    def prefer_items(self, previous_items: Collection[int]) -> "ParsedMessage":
        """Return this message with each ambiguous title resolved to those of its items that are in `previous_items`."""
        if not (previous_items and self.titles):
            return self
        return self._replace(
            titles=[(title.prefer_items(previous_items), stance) for title, stance in self.titles],
            series_titles=[title.prefer_items(previous_items) for title in self.series_titles],
        )

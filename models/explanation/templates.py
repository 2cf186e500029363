"""Phrase templates for facts, and the informativeness of each predicate."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from graphstore.text.names import is_genre_predicate, shorten_predicate

_LINK_LABEL, _LINK_PHRASE, _LINK_INFORMATIVENESS = "linked to", "linked to {}", 0.3  # for a relation without a name


class PhraseTemplate(NamedTuple):
    """The phrases for one predicate. `{}` is replaced by the name of the entity that the item is linked to."""

    informativeness: float  # the value of such a fact to a user, from 0 to 1
    forward: str  # for an item that is the fact's subject
    reverse: str = _LINK_PHRASE  # for an item that is the fact's object

    @property
    def reverse_informativeness(self) -> float:
        """Return the informativeness of `reverse`, which is low if that does not say how the two are linked."""
        is_vague = self.reverse == _LINK_PHRASE
        return min(self.informativeness, _LINK_INFORMATIVENESS) if is_vague else self.informativeness


REQUESTED_SUFFIX = ", as you asked"
KEY_FACT_THRESHOLD = 0.8  # the minimum informativeness of a key fact, which an item's description includes
_FREEBASE_PREFIX_PATTERN = re.compile(r"^(?:\w+\.+){2,}(?=\w)")  # the domain and type of `film.film.directed_by`
_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z])(?=[A-Z])|[\d_.{}]")
# A numbered predicate, such as `P31`, `7` or `relation_7`, or a hyperlink.
_UNNAMED_PREDICATE_PATTERN = re.compile(
    r"(?:[a-z]|rel|relation|property|predicate|edge)?[-_ .]?\d+|m\.0\w+|wikiPageWikiLink|seeAlso|", re.IGNORECASE
)
# The common properties of Wikidata, for dumps without their labels.
_PREDICATE_BY_PROPERTY = {
    "P19": "placeOfBirth",
    "P31": "instanceOf",
    "P50": "author",
    "P57": "director",
    "P58": "screenwriter",
    "P86": "composer",
    "P110": "illustrator",
    "P123": "publisher",
    "P136": "genre",
    "P155": "follows",
    "P156": "followedBy",
    "P161": "starring",
    "P162": "producer",
    "P170": "creator",
    "P175": "performer",
    "P176": "manufacturer",
    "P178": "developer",
    "P179": "series",
    "P264": "recordLabel",
    "P272": "productionCompany",
    "P344": "cinematography",
    "P364": "language",
    "P407": "language",
    "P495": "countryOfOrigin",
    "P725": "voiceActor",
    "P750": "distributor",
    "P921": "subject",
    "P1040": "editor",
}
# Each key is a space-separated list of predicates.
_TEMPLATE_GROUPS = {
    "director": PhraseTemplate(1, "directed by {}"),
    "author": PhraseTemplate(1, "by {}"),
    "artist performer": PhraseTemplate(1, "by {}"),
    "creator": PhraseTemplate(0.9, "created by {}"),
    "brand manufacturer developer": PhraseTemplate(0.9, "made by {}"),
    "starring castMember voiceActor": PhraseTemplate(0.9, "starring {}"),
    "series partOfTheSeries": PhraseTemplate(1, "part of {}"),
    "precededBy previousWork follows prequel": PhraseTemplate(1, "follows {}", "comes before {}"),
    "followedBy subsequentWork sequel": PhraseTemplate(1, "comes before {}", "follows {}"),
    "associatedBand associatedMusicalArtist associatedAct": PhraseTemplate(
        0.8, "associated with {}", "associated with {}"
    ),
    "bandMember formerBandMember": PhraseTemplate(0.8, "has had {} as a member", "has played in {}"),
    "writer screenwriter writtenBy": PhraseTemplate(0.7, "written by {}"),
    "illustrator": PhraseTemplate(0.5, "illustrated by {}"),
    "narrator": PhraseTemplate(0.5, "narrated by {}"),
    "recordLabel": PhraseTemplate(0.5, "on the label {}"),
    "productionCompany productionCompanies company studio": PhraseTemplate(0.45, "made by {}"),
    "producer executiveProducer producedBy": PhraseTemplate(0.35, "produced by {}"),
    "musicComposer composer": PhraseTemplate(0.3, "with music by {}"),
    "hometown birthPlace placeOfBirth country countryOfOrigin origin": PhraseTemplate(0.3, "from {}"),
    "publisher": PhraseTemplate(0.25, "published by {}"),
    "network": PhraseTemplate(0.25, "shown on {}"),
    "cinematography directorOfPhotography": PhraseTemplate(0.2, "shot by {}"),
    "editing editor filmEditor": PhraseTemplate(0.15, "edited by {}"),
    "distributor distributedBy": PhraseTemplate(0.15, "released by {}"),
    "wikiPageWikiLink seeAlso": PhraseTemplate(0.08, _LINK_PHRASE),
    "occupation profession": PhraseTemplate(0.05, "occupation: {}"),
    "instrument instrumentsPlayed": PhraseTemplate(0.05, "instrument: {}"),
    "type instanceOf hypernym format": PhraseTemplate(0.02, "listed under {}"),
    "language originalLanguageOfFilmOrTVShow languageOfWorkOrName": PhraseTemplate(0.02, "listed under {}"),
}
_TEMPLATE_BY_PREDICATE = {
    predicate.lower(): template for predicates, template in _TEMPLATE_GROUPS.items() for predicate in predicates.split()
}
_TEMPLATE_BY_PREDICATE |= {
    "directedby": _TEMPLATE_BY_PREDICATE["director"],
    "actor": _TEMPLATE_BY_PREDICATE["starring"],
}


def normalize_predicate(predicate: str) -> str:
    """Return the short name of `predicate`, or the usual name of a common Wikidata property: `director` for `P57`."""
    name = shorten_predicate(predicate)
    return _PREDICATE_BY_PROPERTY.get(name.upper(), name)


def _split_predicate(predicate: str) -> list[str]:
    """Return the lowercase words of `predicate`, without a Freebase prefix, digits or a leading `has`."""
    words = _WORD_BOUNDARY_PATTERN.sub(" ", _FREEBASE_PREFIX_PATTERN.sub("", predicate)).lower().split()
    return words[1:] if words[:1] == ["has"] else words


def format_predicate(predicate: str) -> str:
    """Return the label of an edge with the normalized `predicate`: `record label`, or `linked to` if it has no name."""
    is_named = not _UNNAMED_PREDICATE_PATTERN.fullmatch(predicate)
    return " ".join(_split_predicate(predicate) if is_named else ()) or _LINK_LABEL


def get_phrase_template(predicate: str) -> PhraseTemplate:
    """Return the template for the normalized `predicate`. An unknown predicate gets a phrase made from its label."""
    label = format_predicate(predicate)
    if is_genre_predicate(label):
        return PhraseTemplate(KEY_FACT_THRESHOLD, "{}") if "genre" in label else PhraseTemplate(0.6, "filed under {}")
    if template := _TEMPLATE_BY_PREDICATE.get("".join(_split_predicate(predicate))):
        return template
    if label == _LINK_LABEL:
        return PhraseTemplate(_LINK_INFORMATIVENESS, _LINK_PHRASE)
    return PhraseTemplate(0.6, f"{label}: {{}}")


def format_name_list(names: Sequence[str], conjunction: str = "and") -> str:
    """Join `names` as in `A, B and C`, with `conjunction` before the last."""
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else "".join(names)

"""Generator of the sample's dialogues and interactions. Run it with `python -m tailgraph.sample.generate`."""

import csv
import json
import random
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

SAMPLE_DIRECTORY = Path(__file__).parent
SEED = 7
USER_COUNT = 200
DIALOGUE_USER_COUNT = 90
DIALOGUE_COUNT = 700
REQUEST_WEIGHTS = {"liked": 8, "pair": 3, "mood": 3, "mood_liked": 3, "genre": 2, "topic": 4}
ROLE_WEIGHTS = {"starring": 3, "director": 2}
CREDIT_PATTERN = re.compile(r"^<(\S+)> dbo:(director|starring) <\S+/([^/]+?)(?:_\(\S+\))?> \.$", re.MULTILINE)

Message = dict[str, str | list[str]]


@dataclass(frozen=True)
class User:
    """A synthetic user, with two preferred film clusters and one disliked cluster."""

    id: str
    primary_cluster: str
    secondary_cluster: str
    disliked_cluster: str


class Sampler:
    """A sampler of users, dialogues and ratings. All share one seeded `rng`, so the order of calls matters."""

    def __init__(self) -> None:
        self.rng = random.Random(SEED)
        self.preference_config = tomllib.loads((SAMPLE_DIRECTORY / "tastes.toml").read_text(encoding="utf-8"))
        self.clusters = self.preference_config["clusters"]
        with (SAMPLE_DIRECTORY / "items.csv").open(encoding="utf-8", newline="") as file:
            self.items = {int(row["item_id"]): row for row in csv.DictReader(file)}
        self.films_by_cluster: dict[str, list[int]] = {
            name: cluster["films"] for name, cluster in self.clusters.items()
        }
        self.popularity_weights = {
            film: rank**-1.4 for films in self.films_by_cluster.values() for rank, film in enumerate(films, 1)
        }
        films_by_uri = {row["uri"]: film for film, row in self.items.items()}
        self.credits: dict[tuple[str, str], list[int]] = defaultdict(list)
        for uri, role, person in CREDIT_PATTERN.findall((SAMPLE_DIRECTORY / "facts.ttl").read_text(encoding="utf-8")):
            self.credits[role, person.replace("_", " ")].append(films_by_uri[uri])

    def sample_user(self, number: int) -> User:
        """Sample the clusters of the user with the id `u{number}`."""
        primary = self.rng.choices(list(self.clusters), [cluster["share"] for cluster in self.clusters.values()])[0]
        similar_clusters = self.clusters[primary]["near"]
        distant_clusters = [name for name in self.clusters if name != primary and name not in similar_clusters]
        return User(f"u{number}", primary, self.rng.choice(similar_clusters), self.rng.choice(distant_clusters))

    def sample_film(self, films: list[int]) -> int:
        """Sample one of `films`, weighted by popularity."""
        return self.rng.choices(films, [self.popularity_weights[film] for film in films])[0]

    def format_title(self, film: int) -> str:
        """Return the title of `film`. The year is omitted with probability 0.6, unless another film has that name."""
        title = self.items[film]["title"]
        name = title.rpartition(" (")[0]
        is_ambiguous = sum(row["title"].startswith(f"{name} (") for row in self.items.values()) > 1
        return title if is_ambiguous or self.rng.random() < 0.4 else name

    def make_message(self, role: str, kind: str, films: list[int], **fields: str) -> Message:
        """Fill a random template of `role` and `kind`. The message's items are those `films` that it mentions."""
        template = self.rng.choice(self.preference_config[role][kind])
        slots = {slot: film for slot, film in zip(("film", "other"), films, strict=False) if f"{{{slot}}}" in template}
        text = template.format(**fields, **{slot: self.format_title(film) for slot, film in slots.items()})
        return {"role": role, "text": text, "items": [str(film) for film in slots.values()]}

    def sample_request(self, cluster_name: str) -> tuple[Message, list[int], list[tuple[str, str, list[int]]]]:
        """Sample a request, and return it with its liked films and its candidate groups as (reason, person, films)."""
        cluster, films = self.clusters[cluster_name], self.films_by_cluster[cluster_name]
        kind_weights = REQUEST_WEIGHTS | ROLE_WEIGHTS
        kind = self.rng.choices(list(kind_weights), list(kind_weights.values()))[0]
        film = self.sample_film(films)
        film_credits = [
            (role, person, credited_films)
            for (role, person), credited_films in self.credits.items()
            if film in credited_films and len(credited_films) > 1
        ]
        if kind in ROLE_WEIGHTS:
            if matching_credits := [credit for credit in film_credits if credit[0] == kind]:
                credit = self.rng.choice(matching_credits)
                return self.make_message("user", kind, [], person=credit[1]), [], [credit]
            kind = "liked"
        fields = {key: self.rng.choice(list(cluster[f"{key}s"])) for key in ("mood", "genre", "topic")}
        liked_films = [film] if kind in ("liked", "mood_liked", "pair") else []
        if kind == "pair":
            liked_films.append(self.sample_film([other for other in films if other != film]))
        candidate_groups = [("plain", "", films)]
        if kind == "topic":
            keyword_pattern = re.compile(rf"\b({'|'.join(cluster['topics'][fields['topic']])})s?\b", re.IGNORECASE)
            candidate_groups = [
                ("plain", "", [item for item in films if keyword_pattern.search(self.items[item]["description"])])
            ]
        elif liked_films:
            if kind == "mood_liked":  # films with a shared credit must also be in the requested mood's cluster
                film_credits = [
                    (role, person, [item for item in credited_films if item in films])
                    for role, person, credited_films in film_credits
                ]
            candidate_groups += self.rng.sample(film_credits, min(len(film_credits), 1))
            candidate_groups += [
                ("series", "", series) for series in self.preference_config["series"] if film in series
            ]
        return self.make_message("user", kind, liked_films, **fields), liked_films, candidate_groups

    def sample_dialogue(self, user: User) -> list[Message]:
        """Sample a dialogue in which `user` makes one request and gets up to three recommendations."""
        cluster_name = user.primary_cluster if self.rng.random() < 0.75 else user.secondary_cluster
        messages = []
        if self.rng.random() < 0.2:
            messages += [self.make_message("user", "greeting", []), self.make_message("assistant", "greeting", [])]
        request, liked_films, candidate_groups = self.sample_request(cluster_name)
        if self.rng.random() < 0.15:
            dislike_message = self.make_message(
                "user", "disliked", [self.sample_film(self.films_by_cluster[user.disliked_cluster])]
            )
            request["text"] = f"{request['text']} {dislike_message['text']}"
            request["items"] = [*request["items"], *dislike_message["items"]]
        excluded_films = liked_films + self.films_by_cluster[user.disliked_cluster]
        recommended_films: list[int] = []
        for _ in range(self.rng.choice([1, 2, 2, 2, 3, 3])):
            remaining_groups = [
                (reason, person, [film for film in group_films if film not in excluded_films + recommended_films])
                for reason, person, group_films in candidate_groups
            ]
            remaining_groups = [group for group in remaining_groups if group[2]]
            if not remaining_groups:
                break
            if recommended_films:
                request = self.make_message("user", self.rng.choice(["seen", "more", "more"]), recommended_films[-1:])
            reason, person, films = self.rng.choice(remaining_groups)
            recommended_films.append(self.sample_film(films))
            messages += [request, self.make_message("assistant", reason, recommended_films[-1:], person=person)]
        if self.rng.random() < 0.5:
            messages.append(self.make_message("user", "thanks", recommended_films[-1:]))
        return messages

    def sample_ratings(self, user: User) -> list[tuple[int, int, date]]:
        """Sample (film, rating, date) rows in chronological order, mostly from the preferred clusters of `user`."""
        cluster_weights = {user.primary_cluster: 30.0, user.secondary_cluster: 10.0}
        ratings_by_cluster = {
            user.primary_cluster: [4, 4, 5, 5, 5],
            user.secondary_cluster: [3, 4, 4, 4, 5],
            user.disliked_cluster: [1, 2],
        }
        unrated_films = [(name, film) for name, films in self.films_by_cluster.items() for film in films]
        day = date(2023, 1, 1) + timedelta(days=self.rng.randrange(300))
        rows = []
        for _ in range(8 + min(self.rng.randrange(18), self.rng.randrange(18))):
            weights = [cluster_weights.get(name, 0.25) * self.popularity_weights[film] for name, film in unrated_films]
            name, film = unrated_films.pop(self.rng.choices(range(len(unrated_films)), weights)[0])
            rows.append((film, self.rng.choice(ratings_by_cluster.get(name, [2, 3, 3, 4]))))
        self.rng.shuffle(rows)  # otherwise each user's latest films would be the least popular ones
        return [(film, rating, day := day + timedelta(self.rng.randint(1, 25))) for film, rating in rows]


def generate_sample_files() -> dict[str, bytes]:
    """Return the content of each generated file, by name."""
    sampler = Sampler()
    users = [sampler.sample_user(number) for number in range(1, USER_COUNT + 1)]
    dialogue_users = users[:DIALOGUE_USER_COUNT] * 3 + sampler.rng.choices(
        users[:DIALOGUE_USER_COUNT], k=DIALOGUE_COUNT - 3 * DIALOGUE_USER_COUNT
    )
    sampler.rng.shuffle(dialogue_users)
    dialogues = []
    for number, user in enumerate(dialogue_users, 1):
        record = {"id": f"d{number}", "user_id": user.id, "messages": sampler.sample_dialogue(user)}
        dialogues.append(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")
    rows = ["user_id,item_id,rating,timestamp\n"]
    rows += [
        f"{user.id},{film},{rating},{day}\n" for user in users for film, rating, day in sampler.sample_ratings(user)
    ]
    return {"dialogues.jsonl": "".join(dialogues).encode(), "interactions.csv": "".join(rows).encode()}


def main() -> None:
    """Overwrite the generated files in `SAMPLE_DIRECTORY`."""
    for name, content in generate_sample_files().items():
        (SAMPLE_DIRECTORY / name).write_bytes(content)


if __name__ == "__main__":
    main()

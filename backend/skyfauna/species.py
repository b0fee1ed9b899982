"""Look up a species' body length, speed and appearance from the name that a user typed.

The figures and descriptions in models/species.csv are model-written. The figures need only be good
enough to choose a zoom and to lower the score of a box of the wrong size.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from skyfauna.errors import UserError
from skyfauna.hub import MODELS

MAX_SPECIES = 100  # per run. A guess, far above any real survey
MAX_NAME_LENGTH = 200  # characters. Likewise
_LENGTH_SPREAD = 1.28  # animals are taken to be within this factor of a given --length. A guess
# Words that do not change which species is meant.
_IGNORED_WORDS = {"a", "an", "the", "adult", "adults", "male", "female", "feral", "domestic"}
# Things other than animals that people look for from the air.
_NOT_ANIMALS = {
    *("nest", "burrow", "den", "mound", "lodge", "dam", "carcass", "track", "egg", "buoy", "trap"),
    *("boat", "ship", "canoe", "kayak", "car", "truck", "vehicle", "tractor", "airplane", "plane"),
    *("tent", "hut", "house", "building", "tree", "palm", "bush", "rock", "log", "bale", "litter"),
    *("person", "people", "human"),
}


@dataclass(frozen=True)
class Species:
    label: str
    """As the user typed it."""
    shortest_m: float
    longest_m: float
    speed_m_s: float
    looks_like: tuple[str, ...]
    """Words that a model trained on everyday photos matches to this animal seen from above."""
    sized: bool = True
    """False if the species is not in the table, so that the lengths are those of any animal."""
    borrowed: bool = False
    """Whether the lengths come from a partial match, as a dog's would for a prairie dog."""

    @property
    def has_own_length(self) -> bool:
        return self.sized and not self.borrowed

    @property
    def length_m(self) -> float:
        """The geometric mean of the shortest and longest."""
        return float((self.shortest_m * self.longest_m) ** 0.5)


@cache
def _table() -> dict[str, dict[str, str]]:
    with (MODELS / "species.csv").open(encoding="utf-8", newline="") as file:
        return {
            name: row
            for row in csv.DictReader(file)
            for name in filter(None, [row["name"], *row["also"].split(";")])
        }


def _subject(label: str) -> str:
    """The species in a phrase: `harbor seals` in `An aerial photo of adult harbor seals on ice`."""
    words = " ".join(re.findall(r"\w+", label.lower())).rpartition(" of ")[2]
    words = re.split(r" (?:on|in|at|with|near|among|under|from) ", words)[0]
    return " ".join(word for word in words.split() if word not in _IGNORED_WORDS)


def _exact_row(label: str) -> dict[str, str] | None:
    """The table's row for exactly this species."""
    subject = _subject(label)
    return _table().get(subject) or _table().get(subject.removesuffix("s"))


def is_animal(label: str) -> bool:
    """False for things such as nests and boats. An unknown word is taken to be an animal."""
    return _subject(label).rpartition(" ")[2].removesuffix("s") not in _NOT_ANIMALS


def _closest_row(label: str) -> dict[str, str] | None:
    """The row whose name ends last in the label, as English puts the noun last: elephant seal."""
    words = _subject(label)
    found = [
        (match.end(), len(name), name)
        for name in _table()
        for match in re.finditer(rf"\b{name}s?\b", words)
    ]
    return _table()[max(found)[2]] if found else None


def look_up(label: str) -> Species:
    row = _closest_row(label)
    figures = (
        float((row or _table()["animal"])[n]) for n in ("shortest_m", "longest_m", "speed_m_s")
    )
    shortest, longest, speed = figures
    looks_like = tuple(row["looks_like"].split(";")) if row else ()
    borrowed = bool(row) and row is not _exact_row(label)
    return Species(label, shortest, longest, speed, looks_like, bool(row), borrowed)


def description_of(label: str) -> str:
    """How the species looks from above, or "" if it is not in the table."""
    return row["description"] if (row := _exact_row(label)) else ""


def clues_in_table(label: str) -> list[str]:
    """The features that tell its individuals apart, or generic ones if it is not in the table."""
    return (_closest_row(label) or _table()["animal"])["clues"].split(";")


def species_to_find(find: Sequence[str], lengths_m: Sequence[float] = ()) -> list[Species]:
    """The species for `--find`, with the lengths of `--length` if those are given."""
    labels = list(dict.fromkeys(label for text in find for label in _listed(text)))
    if not labels or not all(re.search(r"\w", label) for label in labels):
        raise UserError("The species to find is empty. Give one, as in --find 'harbor seal'.")
    if len(labels) > MAX_SPECIES or max(map(len, labels)) > MAX_NAME_LENGTH:
        raise UserError(f"Give at most {MAX_SPECIES} species of {MAX_NAME_LENGTH} characters each.")
    species = [look_up(label) for label in labels]
    if not lengths_m:
        return species
    if len(lengths_m) not in (1, len(species)):
        raise UserError(f"Give one --length, or one for each of the {len(species)} species.")
    spread = _LENGTH_SPREAD
    return [
        replace(
            one, shortest_m=length / spread, longest_m=length * spread, sized=True, borrowed=False
        )
        for one, length in zip(species, [*lengths_m] * len(species), strict=False)
    ]


def _listed(text: str) -> list[str]:
    """Split a list: `zebra, wildebeest` is two species, but `seal, adult` is one label."""
    parts = [part.strip() for part in re.split(r"[,;]| and ", text)]
    return parts if all(look_up(part).sized for part in parts) else [text.strip()]

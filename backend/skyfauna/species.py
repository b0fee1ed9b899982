"""What a user's words say about an animal's size, pace and look from above.

The figures and descriptions in models/species.csv are model-written. The figures need only be good
enough to choose a zoom and to doubt a box of the wrong size.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from skyfauna.errors import UserError
from skyfauna.hub import MODELS

MAX_SPECIES, MAX_NAME_LENGTH = 100, 200
_SPREAD_OF_A_GIVEN_LENGTH = 1.28
_SAME_SPECIES = {"a", "an", "the", "adult", "adults", "male", "female", "feral", "domestic"}
_THINGS = {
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
    """False if the lengths are only those of an animal in general."""
    borrowed: bool = False
    """Whether they are another name's, as a dog's would be for a prairie dog."""

    @property
    def has_own_length(self) -> bool:
        return self.sized and not self.borrowed

    @property
    def length_m(self) -> float:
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
    """`harbor seals` of `An aerial photo of adult harbor seals on ice`."""
    words = " ".join(re.findall(r"\w+", label.lower())).rpartition(" of ")[2]
    words = re.split(r" (?:on|in|at|with|near|among|under|from) ", words)[0]
    return " ".join(word for word in words.split() if word not in _SAME_SPECIES)


def _own_row(label: str) -> dict[str, str] | None:
    subject = _subject(label)
    return _table().get(subject) or _table().get(subject.removesuffix("s"))


def is_animal(label: str) -> bool:
    """False for other things that people look for from the air. An unknown word is an animal."""
    return _subject(label).rpartition(" ")[2].removesuffix("s") not in _THINGS


def _row(label: str) -> dict[str, str] | None:
    """The entry named last in the text, since English puts the noun there: an elephant seal."""
    words = _subject(label)
    found = [
        (match.end(), len(name), name)
        for name in _table()
        for match in re.finditer(rf"\b{name}s?\b", words)
    ]
    return _table()[max(found)[2]] if found else None


def look_up(label: str) -> Species:
    row = _row(label)
    figures = (
        float((row or _table()["animal"])[n]) for n in ("shortest_m", "longest_m", "speed_m_s")
    )
    shortest, longest, speed = figures
    looks_like = tuple(row["looks_like"].split(";")) if row else ()
    borrowed = bool(row) and row is not _own_row(label)
    return Species(label, shortest, longest, speed, looks_like, bool(row), borrowed)


def description_of(label: str) -> str:
    """How it looks from above, or nothing if the table lacks it."""
    return row["description"] if (row := _own_row(label)) else ""


def clues_in_table(label: str) -> list[str]:
    """What tells its individuals apart, or those of any animal if the table lacks it."""
    return (_row(label) or _table()["animal"])["clues"].split(";")


def species_to_find(find: Sequence[str], lengths_m: Sequence[float] = ()) -> list[Species]:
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
    spread = _SPREAD_OF_A_GIVEN_LENGTH
    return [
        replace(
            one, shortest_m=length / spread, longest_m=length * spread, sized=True, borrowed=False
        )
        for one, length in zip(species, [*lengths_m] * len(species), strict=False)
    ]


def _listed(text: str) -> list[str]:
    """Two species for `zebra, wildebeest`, but one label for `seal, adult`."""
    parts = [part.strip() for part in re.split(r"[,;]| and ", text)]
    return parts if all(look_up(part).sized for part in parts) else [text.strip()]

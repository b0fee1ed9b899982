"""Read users' text files, and compare names however they were typed."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path

import charset_normalizer
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.files import Location, within_limit

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_NAMES_CACHED = 4096  # a column of labels repeats a few names many times. A guess


def read_text(path: Location, megabytes: int) -> str:
    """Read a text file in any usual encoding. Every text file of a user's is read here."""
    data = within_limit(path, megabytes).read_bytes()
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)
    text = min(readings, key=lambda one: _ENCODINGS.index(one.encoding), default=None)
    if text is None:
        raise UserError(f"{Path(path)} is not a text table. Save it as CSV.")
    return str(text)


@lru_cache(maxsize=_NAMES_CACHED)
def folded(name: str) -> str:
    """A form of the name that ignores case, spacing, and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def as_name(cell: str) -> str:
    """Drop the ".0" that a field of real numbers adds to a name such as 1."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", cell)


def one_spelling(names: pd.Series) -> pd.Series:
    """Replace each name with its most common spelling."""
    usual: dict[str, str] = {}
    spelt = {n: usual.setdefault(folded(n), n.strip()) for n in names.value_counts().index}
    return names.map(spelt).astype("str")

"""Progress, notes and warnings from a running stage, and helpers for wording them."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

Findings = tuple[list[str], dict[str, Any]]
"""A stage's result: sentences for a person, and the same facts as figures for a program."""

_NAMED_IN_A_WARNING = 3  # items that a message lists before "and N more". A guess


class Reporter:
    """Ignores progress and passes warnings to Python's `warnings`. Subclass it to show them."""

    def progress(self, stage: str, done: int, total: int) -> None:
        """`done` of `total` steps of the named stage are finished."""

    def time_left(self, stage: str, seconds: float) -> None:
        """The latest estimate for a long stage. It comes just before a call to `progress`."""

    def note(self, message: str, **figures: float) -> None:
        """Information that needs no action, such as how long a run will take."""

    def warning(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


class _Silent(Reporter):
    def warning(self, message: str) -> None:
        pass


QUIET, SILENT = Reporter(), _Silent()


def track(items: Iterable[T], total: int, stage: str, reporter: Reporter) -> Iterator[T]:
    """Yield `items`, reporting each as done once the caller has dealt with it."""
    reporter.progress(stage, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        reporter.progress(stage, done, total)


def some(names: Sequence[object]) -> str:
    """The first few items of a list, for a message: "a, b, c and 97 more"."""
    shown = ", ".join(str(name) for name in names[:_NAMED_IN_A_WARNING])
    rest = len(names) - _NAMED_IN_A_WARNING
    return f"{shown} and {rest} more" if rest > 0 else shown


def duration(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    return f"{minutes / 60:,.1f} hours" if minutes > 100 else f"{minutes} min"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_label(rows: "pd.DataFrame", noun: str) -> str:
    """A count in words, split by label: "12 detections (cow: 9, pup: 3)"."""
    counts = ", ".join(f"{label}: {n:,}" for label, n in rows["label"].value_counts().items())
    return counted(len(rows), noun) + (f" ({counts})" if counts else "")

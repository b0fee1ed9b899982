"""Numbers and lists as the report writes them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

NONE = "\N{EN DASH}"
_HECTARES_BELOW_KM2 = 1.0  # smaller areas are given in hectares

Rows = list[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """A table for the page. The first `names` columns are text, and the rest are numbers."""

    heads: list[str]
    rows: list[list[str]]
    names: int = 1
    bold: list[bool] = field(default_factory=list)
    caption: str = ""


def listed(items: Iterable[str]) -> str:
    *others, last = [*items] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def figure(value: float, digits: int = 3) -> str:
    """Format to `digits` significant digits, or as a whole number, and never with an exponent."""
    if not math.isfinite(value):
        return NONE
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimals, 0)}f}"


def share(value: float | None) -> str:
    """Format as a percentage. Anything short of all is never rounded up to 100%."""
    if value is None or math.isnan(value):
        return NONE
    return "100%" if value >= 1 - 1e-6 else f"{min(value, 0.999):.1%}"


def area_unit(km2: float) -> tuple[str, float]:
    """The unit that suits an area, and how many of it make a km²."""
    return ("ha", 100) if km2 < _HECTARES_BELOW_KM2 else ("km²", 1)


def area(km2: float) -> str:
    unit, scale = area_unit(km2)
    return f"{figure(km2 * scale)} {unit}"

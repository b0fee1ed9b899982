"""How a setting is declared and checked."""

import math
from collections.abc import Iterable
from dataclasses import Field, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, get_args, get_origin

from skyfauna.errors import UserError

MAX_TEXT, MAX_VALUES = 4000, 1000
_NAMES = "find", "label", "ratio", "reviewer"  # may also be written "pup;cow", as in QGIS


@dataclass(frozen=True)
class Option:
    """What a front end needs to offer one setting."""

    label: str
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    advanced: bool = True

    def check(self, flag: str, value: object) -> None:
        if isinstance(value, str) and len(value) > MAX_TEXT:
            raise UserError(f"{flag} is over the limit of {MAX_TEXT:,} characters.")
        if self.choices and value not in self.choices:
            raise UserError(f"{flag} must be one of {', '.join(self.choices)}, not {value!r}.")
        if isinstance(value, int | float):
            low = -math.inf if self.low is None else self.low
            high = math.inf if self.high is None else self.high
            if not (math.isfinite(value) and low <= value <= high):
                raise UserError(f"{flag} must be between {low:g} and {high:g}, not {value:g}.")


def option(default: Any, label: str, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(label, help, **details)})


def device_option() -> Any:
    help = "Where models run. auto prefers an NVIDIA or Apple GPU."
    return option("auto", "Device", help, choices=("auto", "cpu", "cuda", "mps"))


def date_option() -> Any:
    help = (
        "The day of the flight, as 2026-06-14. With several rasters, begin each with its file's "
        "name and a colon. Default: a raster's tags or name, and a photo's time."
    )
    return option((), "Date", help)


def options_of(kind: "type[Settings]") -> list[Field[Any]]:
    """In the order in which they are shown: a class's own before those that it inherits."""
    return sorted(fields(kind), key=lambda one: one.name not in kind.__annotations__)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _as_declared(value: Any, setting: Field[Any]) -> Any:
    """One value where several may be given, and text where a path is meant, are what they seem."""
    if get_origin(setting.type) is not tuple:
        is_path = value and Path in get_args(setting.type) and "://" not in str(value)
        return Path(value) if is_path else value
    several = isinstance(value, Iterable) and not isinstance(value, str)
    values = tuple(value) if several else () if value is None else (value,)
    if setting.name in _NAMES:
        return tuple(name.strip() for one in values for name in one.split(";") if name.strip())
    return values


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _as_declared(getattr(self, setting.name), setting)
            object.__setattr__(self, setting.name, value)
            items = value if isinstance(value, tuple | list) else [value]
            if len(items) > MAX_VALUES:
                raise UserError(f"{flag(setting.name)} is given more than {MAX_VALUES:,} times.")
            for item in items:
                if item is not None:
                    setting.metadata["option"].check(flag(setting.name), item)

    def record(self) -> dict[str, Any]:
        """The values as stored in an output. Files are named without their folders."""
        values = asdict(self).items()
        return {name: value.name if isinstance(value, Path) else value for name, value in values}

"""How a setting is declared and checked."""

import math
from collections.abc import Iterable
from dataclasses import Field, asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, get_args, get_origin

from skyfauna.errors import UserError

MAX_TEXT = 4000  # characters in one value. A guess, far above any real use
MAX_VALUES = 1000  # values of one setting. A guess, likewise
_SEMICOLON_LISTS = "find", "label", "ratio", "reviewer"  # may be written "pup;cow", as in QGIS


@dataclass(frozen=True)
class Option:
    """A setting's label, help and limits, as the command line and QGIS show them."""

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
                limits = (
                    f"at least {low:g}" if self.high is None else f"between {low:g} and {high:g}"
                )
                raise UserError(f"{flag} must be {limits}, not {value:g}.")


def option(default: Any, label: str, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(label, help, **details)})


def option_like(kind: "type[Settings]", name: str, **changes: Any) -> Any:
    """A copy of another class's setting, with any changes to its `Option`."""
    original = kind.__dataclass_fields__[name]
    return option(original.default, **asdict(original.metadata["option"]) | changes)


def device_option() -> Any:
    help = (
        "The processor that runs the models. auto uses an NVIDIA (cuda) or Apple (mps) GPU if "
        "there is one."
    )
    return option("auto", "Device", help, choices=("auto", "cpu", "cuda", "mps"))


def date_option() -> Any:
    help = (
        "The date of the flight, such as 2026-06-14. For several rasters, give one per file, as "
        "in 'north.tif: 2026-06-14'. Default: from a raster's tags or file name, or a photo's "
        "time."
    )
    return option((), "Date", help)


def options_of(kind: "type[Settings]") -> list[Field[Any]]:
    """A class's settings in the order shown: its own first, then the inherited ones."""
    return sorted(fields(kind), key=lambda one: one.name not in kind.__annotations__)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _converted(value: Any, setting: Field[Any]) -> Any:
    """Convert a value to its declared type: a single value to a tuple, and text to a Path."""
    if get_origin(setting.type) is not tuple:
        is_path = value and Path in get_args(setting.type) and "://" not in str(value)
        return Path(value) if is_path else value
    several = isinstance(value, Iterable) and not isinstance(value, str)
    values = tuple(value) if several else () if value is None else (value,)
    if setting.name in _SEMICOLON_LISTS:
        return tuple(name.strip() for one in values for name in one.split(";") if name.strip())
    return values


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for setting in fields(self):
            value = _converted(getattr(self, setting.name), setting)
            object.__setattr__(self, setting.name, value)
            items = value if isinstance(value, tuple | list) else [value]
            if len(items) > MAX_VALUES:
                raise UserError(f"{flag(setting.name)} is given more than {MAX_VALUES:,} times.")
            for item in items:
                if item is not None:
                    setting.metadata["option"].check(flag(setting.name), item)

    def record(self) -> dict[str, Any]:
        """The values to store in an output. Paths are cut to file names, to hide the user's
        folders.
        """
        values = asdict(self).items()
        return {name: value.name if isinstance(value, Path) else value for name, value in values}

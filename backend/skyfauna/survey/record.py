"""The record of how a survey was made: its settings, model and site."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from skyfauna.events import counted
from skyfauna.files import absolute, relative
from skyfauna.settings import DetectSettings, LinkSettings

Values = dict[str, Any]

_IMPORTED = "import-labels"
_OF_PIXELS = "gsd", "size", "tile", "overlap", "bands", "sensor", "cache_mb"


@dataclass(frozen=True)
class Model:
    name: str
    hash: str
    threshold: float
    descriptions: list[str] | None = None
    sizes: list[Values] | None = None
    """The animals' sizes, as a sample measured them."""
    taught_on: dict[str, list[list[float]]] | None = None
    """The pixel boxes that it was trained on, keyed by image hash."""
    left_out: dict[str, int] | None = None
    """The number of detections of each class that was not asked for."""
    screen_level: float | None = None
    """The screen's log odds under which ground was skipped as empty, if any was."""

    def left_out_in_words(self) -> list[str]:
        if not self.left_out:
            return []
        each = ", ".join(f"{label}: {count:,}" for label, count in self.left_out.items())
        total = counted(sum(self.left_out.values()), "detection")
        return [f"Left out, as not asked for: {total} of the model's other classes ({each})."]


@dataclass(frozen=True)
class Site:
    """What a person typed about the survey, for its report."""

    name: str | None = None
    organisation: str | None = None
    observers: list[str] = field(default_factory=list)
    aircraft: str | None = None
    camera: str | None = None
    height_m: float | None = None
    notes: str | None = None
    sections: list[Values] = field(default_factory=list)
    """The study area's polygons, in WGS 84."""
    ratios: list[str] = field(default_factory=list)
    availability: list[float] | None = None
    """The share of animals that are visible, and its standard error."""
    past: list[Values] = field(default_factory=list)
    """Earlier counts, as the rows of a trend's series."""
    described: str = ""
    """When it was described, in UTC. In a merge, the later description is kept."""


@dataclass(frozen=True)
class Record:
    footprints: Values | None = None
    detect: Values | None = None
    search: Values | None = None
    link: Values | None = None
    estimate: Values | None = None
    imported: Values | None = None
    """The six fields above hold the settings of each stage that has run."""
    model: Model | None = None
    site: Site | None = None
    unireid: str | None = None
    """The folder of the model with which it was linked."""
    counts: dict[str, dict[str, float]] | None = None
    """By occasion: the number of linked individuals, with its limits and standard error."""
    linked_from: str | None = None
    """A digest of everything that the individuals came from."""
    shown: list[int | str] | None = None
    """How many rows of the review the layers show, and the time of the last."""
    saved: str | None = None
    selection: int | None = None
    """How many detections it holds, if they are only some of a survey's."""
    partial: bool | None = None
    sweep: dict[str, int] | None = None
    """The fast mode's figures, in files of format 1."""
    version: str | None = None
    unknown: Values = field(default_factory=dict)

    @classmethod
    def read(cls, values: Mapping[str, Any], folder: Path) -> "Record":
        """Raises TypeError for values that no version has written."""
        values = {"imported" if key == _IMPORTED else key: one for key, one in values.items()}
        known = {one.name: values.pop(one.name) for one in fields(cls) if one.name in values}
        if "model" in known:
            known["model"] = Model(**known["model"])
        if "site" in known:
            known["site"] = Site(**known["site"])
        if "unireid" in known:
            known["unireid"] = absolute(known["unireid"], folder)
        return cls(**known, unknown=values)

    def written(self, folder: Path) -> Values:
        values = asdict(self, dict_factory=lambda pairs: {k: v for k, v in pairs if v is not None})
        if self.unireid:
            values["unireid"] = relative(self.unireid, folder)
        unknown = values.pop("unknown")
        return unknown | {_IMPORTED if k == "imported" else k: v for k, v in values.items()}

    @property
    def taught_on(self) -> dict[str, list[list[float]]]:
        return (self.model and self.model.taught_on) or {}

    @property
    def clipped(self) -> bool:
        """Whether detection was kept to an area."""
        return bool((self.detect or {}).get("area"))

    @property
    def as_surveyed(self) -> DetectSettings:
        return as_surveyed(self.detect or {})

    @property
    def as_linked(self) -> LinkSettings:
        """The settings to link again with. A survey that was never linked uses no appearance."""
        before = self.link or {}
        return LinkSettings(
            speed=before.get("speed"),
            appearance=before.get("appearance", False),
            unireid=Path(self.unireid) if self.unireid else None,
        )


def as_surveyed(recorded: Mapping[str, Any]) -> DetectSettings:
    """A survey's settings that decide its tiles' pixels. None of them names a model or a server."""
    return DetectSettings(**{name: recorded[name] for name in _OF_PIXELS if name in recorded})


def sweep_in_words(sweep: dict[str, int]) -> str:
    if sweep["looked"] == sweep["tiles"]:
        return "The fast mode could rule no tile out, so the model saw them all."
    return (
        "A spotter swept {tiles:,} tiles, of which the model saw {looked:,}. From {audited:,} "
        "random others, a full run would add about {missed:,} detections, true or false (95% "
        "limit: {missed_high:,})."
    ).format(**sweep)

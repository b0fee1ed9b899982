"""Settings for turning counts into a population estimate."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class EstimateSettings(Settings):
    """What the counts stand for."""

    study_area: Path | None = option(
        None,
        "Study area",
        "Polygons, with a field named stratum if there are strata. Or a CSV of stratum, area_km2 "
        "and units. Default: the ground that was surveyed.",
        advanced=False,
    )
    section_field: str | None = option(
        None,
        "Field that names the sections",
        "Of the study area's polygons. Each section has its own rows in the table of results. "
        "Default: stratum.",
        advanced=False,
    )
    ratio: tuple[str, ...] = option(
        (), "Ratios", "Of one label to another, as pup/cow or calf/cow+bull.", advanced=False
    )
    study_km2: float | None = option(
        None, "Size of the study area (km²)", "In place of a layer.", low=1e-9
    )
    units: int | None = option(
        None,
        "Units in the study area",
        "How many strips, blocks or plots it holds. Default: its area over their mean area.",
        low=2,
    )
    availability: float | None = option(
        None,
        "Availability",
        "The share of animals that can be seen from the air, not diving or under cover. Without "
        "it the result is of animals visible.",
        low=0.001,
        high=1,
        advanced=False,
    )
    availability_se: float | None = option(
        None,
        "Standard error of availability",
        "It widens the interval.",
        low=0,
        high=1,
        advanced=False,
    )
    audit: bool = option(
        True, "Use the audit", "Correct for false and missed detections, from an audit or check."
    )
    separate: bool = option(
        False, "Images do not overlap", "Say so, to estimate from images that have no georeference."
    )
    label: tuple[str, ...] = option(
        (), "Labels", "Count only the animals with one of these. Default: all."
    )
    occasion: str | None = option(
        None,
        "Occasion",
        "Its number or date, if there are several. all takes them as one survey.",
    )
    column: str | None = option(None, "Column of counts", "In a table. Default: count.")
    rows: str = option(
        "auto",
        "A row of the table is",
        "plots: each row has its own area. groups: each is a group that was seen, and repeats the "
        "area of its transect. auto asks if the table does not show which.",
        choices=("auto", "plots", "groups"),
    )
    condition: int = option(
        1,
        "Count that adds neighbours",
        "For adaptive cluster sampling: the least count at which a plot's neighbours were added.",
        low=1,
    )
    cell: float | None = option(
        None, "Density cell size (m)", "Default: about 25 cells across the survey.", low=0.1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.availability is None) != (self.availability_se is None):
            raise UserError(
                "Give --availability and --availability-se together. The error may be 0."
            )
        if self.study_area and self.study_km2:
            raise UserError("Give --study-area or --study-km2, not both.")


def _like(name: str, **changes: Any) -> Any:
    """The setting of that name in EstimateSettings."""
    one = EstimateSettings.__dataclass_fields__[name]
    return option(one.default, **asdict(one.metadata["option"]) | changes)


@dataclass(frozen=True, kw_only=True)
class AuditSettings(Settings):
    """How the windows to check are drawn, and when the check may stop."""

    precision: float | None = option(
        None,
        "Precision",
        "Draw windows until the 95% interval is within this share of the total: 0.05 for ±5%, or 0 "
        "for everything. A check that was begun goes on. Default: an audit of a fixed size.",
        low=0,
        high=0.5,
        advanced=False,
    )
    size: int = option(
        40,
        "Images to audit",
        "Without a precision: photos, or windows of a raster. With the same seed, a larger audit "
        "includes a smaller.",
        low=4,
        advanced=False,
    )
    label: tuple[str, ...] = option(
        (), "Labels", "The precision is for the animals with one of these. Default: all."
    )
    study_area: Path | None = option(None, "Study area", "Polygons. Only their ground is checked.")
    section_field: str | None = _like("section_field", advanced=True)
    separate: bool = _like("separate")
    reviewer: tuple[str, ...] = option(
        (), "Reviewers", "Share the windows among these people, each to check in their own copy."
    )
    seed: int = option(0, "Random seed", "The same seed gives the same images.", low=0)

"""Settings for exports and trends."""

import re
from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option, option_like
from skyfauna.settings.estimates import EstimateSettings


@dataclass(frozen=True, kw_only=True)
class CoarsenSettings(Settings):
    """How exact locations are hidden, in exports and reports."""

    coarsen: float | None = option(
        None,
        "Coarsen locations to (m)",
        "Give locations only as grid cells of this size, such as 10000 for 10 km. Exact locations "
        "can guide poachers. Default: exact locations.",
        low=10,
        high=1_000_000,
        advanced=False,
    )


@dataclass(frozen=True, kw_only=True)
class TrendSettings(Settings):
    """The area over which the surveys of a trend are counted."""

    study_area: Path | None = option(
        None,
        "Study area",
        "Polygons. Every survey is counted inside them, so that the years can be compared. They "
        "do not apply to tables. Default: the area that each survey covers.",
        advanced=False,
    )
    section_field: str | None = option_like(EstimateSettings, "section_field")


@dataclass(frozen=True, kw_only=True)
class ExportSettings(CoarsenSettings):
    """What is exported, and how."""

    format: str = option(
        "auto",
        "Format",
        "csv, geojson and darwin-core have one row per animal counted. darwin-core-archive is a "
        ".zip for GBIF, which adds effort and absences. coco and yolo are folders of pictures and "
        "labels, for training a detector. auto chooses by the output's file extension.",
        choices=("auto", "csv", "geojson", "darwin-core", "coco", "yolo", "darwin-core-archive"),
        advanced=False,
    )
    accepted: bool = option(
        False,
        "Only what was accepted",
        "Leave out unreviewed detections. For coco and yolo, also leave out any picture that "
        "contains one.",
        advanced=False,
    )
    pictures: str = option(
        "tiles",
        "Pictures",
        "For coco and yolo: cut the imagery into a grid of tiles, or make one crop per animal.",
        choices=("tiles", "crops"),
    )
    # The default is the usual input size of YOLO detectors.
    tile: int = option(
        640,
        "Tile size (pixels)",
        "For coco and yolo: the side of each tile.",
        low=32,
        high=16384,
    )
    box_size: float | None = option(
        None,
        "Box size for points (pixels)",
        "For coco and yolo: the side of the box drawn around an animal that is marked by a point. "
        "Default: the size of the survey's other boxes.",
        low=4,
        high=2000,
    )
    scientific_name: tuple[str, ...] = option(
        (),
        "Scientific names",
        "For Darwin Core, such as 'Ovis aries'. With several species, start each with its label "
        "and a colon, as in 'sheep: Ovis aries'.",
        advanced=False,
    )
    recorded_by: tuple[str, ...] = option(
        (),
        "Recorded by",
        "For Darwin Core: the people who did the survey. Default: its observers, or else its "
        "reviewers.",
    )
    organisation: str | None = option(
        None,
        "Organisation",
        "For a Darwin Core archive: the creator and contact of the data set. Default: the "
        "organisation saved with the survey.",
        advanced=False,
    )
    licence: str = option(
        "none",
        "Licence",
        "For a Darwin Core archive. GBIF accepts only data with a licence.",
        choices=("none", "CC0", "CC-BY", "CC-BY-NC"),
        advanced=False,
    )
    title: str | None = option(
        None,
        "Title",
        "For a Darwin Core archive: the title of the data set. Default: from the species.",
    )
    date: str | None = option(
        None,
        "Date",
        "The date of the survey, such as 2026-06-14, if the imagery does not record it.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.date and not re.fullmatch(r"\d{4}-(0\d|1[0-2])-[0-3]\d", self.date):
            raise UserError(f"Write --date as 2026-06-14, not {self.date!r}.")

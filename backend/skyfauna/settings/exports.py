"""Settings for handing a survey on."""

import re
from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class PlaceSettings(Settings):
    coarsen: float | None = option(
        None,
        "Coarsen locations to (m)",
        "Exact places can guide poachers. With this, only cells of that size are given, such as "
        "10000.",
        low=10,
        high=1_000_000,
        advanced=False,
    )


@dataclass(frozen=True, kw_only=True)
class TrendSettings(Settings):
    """What the surveys in a trend are counted over."""

    study_area: Path | None = option(
        None,
        "Study area",
        "For surveys: polygons, which keep the ground the same from year to year. "
        "Default: whatever each survey covers.",
        advanced=False,
    )
    section_field: str | None = option(
        None,
        "Field that names the sections",
        "Of the study area. Default: stratum.",
        advanced=False,
    )


@dataclass(frozen=True, kw_only=True)
class ExportSettings(PlaceSettings):
    """What is exported, and how."""

    format: str = option(
        "auto",
        "Format",
        "csv, geojson and darwin-core have a row for each animal counted. darwin-core-archive is "
        "a .zip for GBIF, with effort and absences too. coco and yolo are folders of pictures and "
        "labels. auto goes by the output's name.",
        choices=("auto", "csv", "geojson", "darwin-core", "coco", "yolo", "darwin-core-archive"),
        advanced=False,
    )
    accepted: bool = option(
        False,
        "Only what was accepted",
        "Leave out unreviewed detections, and any picture that holds one.",
        advanced=False,
    )
    pictures: str = option(
        "tiles",
        "Pictures",
        "For coco and yolo: tiles of a grid, or a crop around each animal.",
        choices=("tiles", "crops"),
    )
    tile: int = option(640, "Tile size (pixels)", "For coco and yolo.", low=32, high=16384)
    box_size: float | None = option(
        None,
        "Box size for points (pixels)",
        "For coco and yolo: an animal's length, where it is marked by a point. Default: that of "
        "the survey's boxes.",
        low=4,
        high=2000,
    )
    scientific_name: tuple[str, ...] = option(
        (),
        "Scientific names",
        "For Darwin Core, as in 'Ovis aries'. With several species, begin each with its label and "
        "a colon.",
        advanced=False,
    )
    recorded_by: tuple[str, ...] = option(
        (),
        "Recorded by",
        "For Darwin Core: who made the survey. Default: its observers, or its reviewers.",
    )
    organisation: str | None = option(
        None,
        "Organisation",
        "For the archive: its creator and contact. Default: the survey's.",
        advanced=False,
    )
    licence: str = option(
        "none",
        "Licence",
        "For the archive. GBIF takes only data that have one.",
        choices=("none", "CC0", "CC-BY", "CC-BY-NC"),
        advanced=False,
    )
    title: str | None = option(None, "Title", "For the archive. Default: from the species.")
    date: str | None = option(None, "Date", "Such as 2026-06-14, for imagery that records none.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.date and not re.fullmatch(r"\d{4}-(0\d|1[0-2])-[0-3]\d", self.date):
            raise UserError(f"Write --date as 2026-06-14, not {self.date!r}.")

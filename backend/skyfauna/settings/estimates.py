"""Settings for turning counts into a population estimate."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option, option_like


def check_availability(availability: float | None, se: float | None) -> None:
    if (availability is None) != (se is None):
        raise UserError(
            "Give --availability and --availability-se together. The standard error may be 0."
        )


@dataclass(frozen=True, kw_only=True)
class EstimateSettings(Settings):
    """The study area, the survey design and the corrections."""

    study_area: Path | None = option(
        None,
        "Study area",
        "The area to give results for: polygons, with a field named stratum if there are strata. "
        "Or a CSV with the columns stratum, area_km2 and units. Default: the study area saved "
        "with the survey, or else the area surveyed.",
        advanced=False,
    )
    section_field: str | None = option(
        None,
        "Field that names the sections",
        "The field of the study area that holds the name of each section or stratum. Results are "
        "given per section. Default: stratum.",
        advanced=False,
    )
    ratio: tuple[str, ...] = option(
        (), "Ratios", "Ratios between classes, such as pup/cow or calf/cow+bull.", advanced=False
    )
    study_km2: float | None = option(
        None, "Size of the study area (km²)", "Give this if you have no study area layer.", low=1e-9
    )
    units: int | None = option(
        None,
        "Units in the study area",
        "The number of sampling units (strips, blocks or plots) that the whole study area holds. "
        "Default: its area divided by their mean area.",
        low=2,
    )
    availability: float | None = option(
        None,
        "Availability (0 to 1)",
        "The fraction of animals that can be seen from the air (not diving or under cover), such "
        "as 0.7. The total is divided by it. Give its standard error too. Default: the value "
        "saved with the survey. With none, the total is of visible animals only.",
        low=0.001,
        high=1,
        advanced=False,
    )
    availability_se: float | None = option(
        None,
        "Standard error of availability",
        "It widens the confidence interval. Give 0 to treat availability as exact.",
        low=0,
        high=1,
        advanced=False,
    )
    audit: bool = option(
        True,
        "Use the audit",
        "Correct for false and missed detections, if the survey has been checked or audited.",
    )
    separate: bool = option(
        False,
        "Images do not overlap",
        "Confirm that no animal appears in two images. This is needed for a total from images "
        "with no georeference.",
    )
    label: tuple[str, ...] = option(
        (), "Labels", "Count only these species or classes, such as pup. Default: all."
    )
    occasion: str | None = option(
        None,
        "Occasion",
        "If there are several survey occasions: the number or date of the one to use. all treats "
        "them as one survey.",
    )
    column: str | None = option(
        None, "Column of counts", "For a table: the column that holds the counts. Default: count."
    )
    rows: str = option(
        "auto",
        "Rows of the table are",
        "plots: each row is a plot with its own area. groups: each row is a group of animals, and "
        "repeats the area of its transect. auto works it out from the table, and stops to ask if "
        "it cannot.",
        choices=("auto", "plots", "groups"),
    )
    condition: int = option(
        1,
        "Count that adds neighbours",
        "For adaptive cluster sampling: a plot's neighbours were surveyed if its count was at "
        "least this.",
        low=1,
    )
    cell: float | None = option(
        None,
        "Density cell size (m)",
        "The side of one cell of the density grid. Default: about 25 cells across the survey.",
        low=0.1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_availability(self.availability, self.availability_se)
        if self.study_area and self.study_km2:
            raise UserError("Give --study-area or --study-km2, not both.")


@dataclass(frozen=True, kw_only=True)
class AuditSettings(Settings):
    """How the windows to check are drawn, and when the check may stop."""

    precision: float | None = option(
        None,
        "Precision (0.05 for ±5%)",
        "Check random windows until the 95% confidence interval is within this fraction of the "
        "total: 0.05 for ±5%, or 0 to check everything. Windows already checked are kept. "
        "Default: no target, and an audit of a fixed number of images.",
        low=0,
        high=0.5,
        advanced=False,
    )
    # The default is a guess at what one person will audit at a sitting.
    size: int = option(
        40,
        "Images to audit",
        "If you give no precision: the number of photos, or windows of a raster, to audit. With "
        "the same seed, a larger audit includes the images of a smaller one.",
        low=4,
        advanced=False,
    )
    label: tuple[str, ...] = option(
        (),
        "Labels",
        "Reach the precision for these species or classes only, such as pup. Default: all.",
    )
    study_area: Path | None = option(
        None, "Study area", "Polygons. Only the ground inside them is checked.", advanced=False
    )
    section_field: str | None = option_like(EstimateSettings, "section_field", advanced=True)
    separate: bool = option_like(EstimateSettings, "separate")
    reviewer: tuple[str, ...] = option(
        (),
        "Reviewers",
        "To share the check: the names of the people who will do it. Each checks their own "
        "copy of the file.",
        advanced=False,
    )
    seed: int = option(0, "Random seed", "The same seed gives the same images.", low=0)

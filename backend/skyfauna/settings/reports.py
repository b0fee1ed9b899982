"""Settings for a site's details, and for the report."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option
from skyfauna.settings.exports import PlaceSettings


@dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    """What the table of results is of. What is left empty stays as the survey keeps it."""

    study_area: Path | None = option(
        None,
        "Study area",
        "Polygons, such as beaches. Default: those kept with the survey, or else the ground that "
        "was surveyed.",
        advanced=False,
    )
    section_field: str | None = option(
        None,
        "Field that names the sections",
        "Of the study area's polygons. Default: stratum.",
        advanced=False,
    )
    ratio: tuple[str, ...] = option(
        (), "Ratios", "Of one label to another, as pup/cow or calf/cow+bull.", advanced=False
    )
    availability: float | None = option(
        None,
        "Availability",
        "The share of animals that can be seen from the air. Without it the result is of animals "
        "visible.",
        low=0.001,
        high=1,
    )
    availability_se: float | None = option(
        None, "Standard error of availability", "It widens the interval.", low=0, high=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.availability is None) != (self.availability_se is None):
            raise UserError(
                "Give --availability and --availability-se together. The error may be 0."
            )
        if self.section_field and not self.study_area:
            raise UserError("--section-field names a field of --study-area. Give that too.")
        if odd := [ratio for ratio in self.ratio if ratio.count("/") != 1]:
            raise UserError(f"--ratio {odd[0]} must be two labels with / between them, as pup/cow.")


@dataclass(frozen=True, kw_only=True)
class SiteSettings(TableSettings):
    """What a report says that the imagery cannot."""

    site: str | None = option(None, "Site", "Its name.", advanced=False)
    organisation: str | None = option(None, "Organisation", "Whose survey it is.", advanced=False)
    observer: tuple[str, ...] = option(
        (), "Observers", "Who flew the survey. Reviewers are known already.", advanced=False
    )
    aircraft: str | None = option(None, "Aircraft", "Its make and model.", advanced=False)
    camera: str | None = option(None, "Camera", "Default: from the photos' tags.", advanced=False)
    height: float | None = option(
        None,
        "Flying height (m)",
        "Above the ground. It is only reported. Default: from the photos.",
        low=1,
        high=1_000_000,
        advanced=False,
    )
    notes: str | None = option(None, "Notes", "Such as the weather or the tide.", advanced=False)
    afresh: bool = option(False, "Start afresh", "Forget the details that the survey has now.")


@dataclass(frozen=True, kw_only=True)
class ReportSettings(TableSettings, PlaceSettings):
    """What the report shows."""

    title: str | None = option(
        None, "Title", "Default: from the site and the species.", advanced=False
    )
    occasion: str | None = option(
        None, "Occasion", "Report only this one, by number or date. all takes them as one survey."
    )
    separate: bool = option(
        False, "Images do not overlap", "Say so, to total images that have no georeference."
    )

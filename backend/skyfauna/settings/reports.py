"""Settings for a site's details, and for the report."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, option, option_like
from skyfauna.settings.estimates import EstimateSettings, check_availability
from skyfauna.settings.exports import CoarsenSettings


@dataclass(frozen=True, kw_only=True)
class TableSettings(Settings):
    """The table of results. A setting left empty keeps the value saved with the survey."""

    study_area: Path | None = option(
        None,
        "Study area",
        "Polygons, such as beaches, to give results for. Default: the study area saved with the "
        "survey, or else the area surveyed.",
        advanced=False,
    )
    section_field: str | None = option_like(EstimateSettings, "section_field")
    ratio: tuple[str, ...] = option_like(EstimateSettings, "ratio")
    availability: float | None = option_like(EstimateSettings, "availability", advanced=True)
    availability_se: float | None = option_like(EstimateSettings, "availability_se", advanced=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_availability(self.availability, self.availability_se)
        if self.section_field and not self.study_area:
            raise UserError("--section-field needs --study-area, whose field it names.")
        if odd := [ratio for ratio in self.ratio if ratio.count("/") != 1]:
            raise UserError(f"--ratio {odd[0]} must be two labels and a slash, such as pup/cow.")


@dataclass(frozen=True, kw_only=True)
class SiteSettings(TableSettings):
    """Details for the report that the imagery does not record."""

    site: str | None = option(None, "Site", "The name of the surveyed site.", advanced=False)
    organisation: str | None = option(
        None, "Organisation", "The organisation that ran the survey.", advanced=False
    )
    observer: tuple[str, ...] = option(
        (),
        "Observers",
        "The people who flew the survey. Reviewers are listed automatically.",
        advanced=False,
    )
    aircraft: str | None = option(
        None, "Aircraft", "The make and model of the aircraft or drone.", advanced=False
    )
    camera: str | None = option(
        None,
        "Camera",
        "The camera's make and model. Default: from the photos' tags.",
        advanced=False,
    )
    height: float | None = option(
        None,
        "Flying height (m)",
        "The height above ground to state in the report. It changes no result. Default: from the "
        "photos.",
        low=1,
        high=1_000_000,
        advanced=False,
    )
    notes: str | None = option(
        None,
        "Notes",
        "Anything else for the report, such as the weather or the tide.",
        advanced=False,
    )
    afresh: bool = option(
        False, "Start afresh", "Discard the details that were saved with the survey before."
    )


@dataclass(frozen=True, kw_only=True)
class ReportSettings(TableSettings, CoarsenSettings):
    """What the report shows."""

    title: str | None = option(
        None, "Title", "The report's title. Default: from the site and the species.", advanced=False
    )
    occasion: str | None = option_like(EstimateSettings, "occasion")
    separate: bool = option_like(EstimateSettings, "separate")

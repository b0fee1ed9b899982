"""The report's methods paragraph, written from the survey's record."""

from collections.abc import Callable
from pathlib import Path

from skyfauna import __version__
from skyfauna.events import counted
from skyfauna.layers import schema
from skyfauna.report.checks import Check, played
from skyfauna.report.flight import Flight
from skyfauna.report.results import Results
from skyfauna.report.words import listed, share
from skyfauna.survey.count import COMPLETE, DRAFT
from skyfauna.survey.record import sweep_in_words
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey

_WHO = {
    None: "A reviewer",
    "all": "A simulated reviewer, following a file of labels,",
    "some": "A reviewer, who was in part simulated from a file of labels,",
}
_DRAWN = {
    "window": "Windows were drawn one by one, by priority sampling (Duffield et al. 2007) within "
    "three strata: those with detections, those beside detections or with only weak ones, and the "
    "rest. Windows with more detections had higher inclusion probabilities. The sample's size was "
    "not fixed in advance.",
    "image": "Images were drawn at random within two strata, with and without detections.",
}


def model_in_words(survey: Survey) -> str:
    if not (model := survey.record.model):
        return ""
    return f"{Path(model.name).name} ({model.hash[:12]})"


def methods(
    survey: Survey, results: Results, flight: Flight, checks: list[Check], has_trend: bool
) -> str:
    said = [
        *_imagery(survey, flight),
        *_detection(survey, flight),
        *_checking(survey, checks),
        *_totals(results, checks),
    ]
    if has_trend:
        said.append(
            "The change per year is from a log-linear regression on date, with each count weighted "
            "by its own error and, from three counts on, by the scatter between them (Berkey et "
            "al. 1995; Knapp and Hartung 2003)."
        )
    return " ".join(said)


def _imagery(survey: Survey, flight: Flight) -> list[str]:
    site, kinds = (
        site_of(survey),
        {
            "aerial photo": flight.photos,
            "raster": flight.rasters,
            "unplaced image": flight.unplaced,
        },
    )
    images = listed(counted(number, kind) for kind, number in kinds.items() if number)
    said = [
        f"We analysed {images or 'aerial imagery'}"
        + (f", taken on {flight.dates}," if flight.dates else "")
        + f" with Skyfauna {survey.record.version or __version__}."
    ]
    known = {
        "aircraft": site.aircraft,
        "camera": flight.camera,
        "height above the ground": flight.height,
        "ground resolution": flight.resolution,
    }
    if facts := listed(f"the {name} was {value}" for name, value in known.items() if value):
        said.append(f"T{facts[1:]}.")
    if flight.photos:
        how = ", and aligned where they overlapped" * bool(survey.footprints["block"].count())
        said.append(f"Photos were placed on the ground from their recorded poses{how}.")
    return said


def _detection(survey: Survey, flight: Flight) -> list[str]:
    record, said = survey.record, ["The animals' positions were imported from another source."]
    if record.model:
        names = (record.detect or {}).get("find") or ()
        asked = f", asked for {listed(f'“{name}”' for name in names)}," if names else ""
        said = [
            f"Animals were detected by the model {model_in_words(survey)}{asked} at a score "
            f"threshold of {record.model.threshold:.2g}."
        ]
        if record.model.screen_level is not None:
            said.append(
                "It skipped ground that a smaller network marked as empty, after a trial of that "
                "network on a random sample of this survey's detections."
            )
    if record.taught_on:
        said.append("The model had been trained on part of this imagery.")
    if record.sweep:
        said.append(sweep_in_words(record.sweep))
    if record.search and survey.unvisited:
        said.append(
            "Images were chosen by the {strategy} search (seed {seed}).".format(**record.search)
        )
    if survey.links is not None and len(survey.links):
        looks = ", and appearance where it helped" * bool((record.link or {}).get("appearance"))
        said.append(
            "Sightings in overlapping images were linked into individuals by a probabilistic "
            f"association over position and time{looks}."
        )
    return said


def _checking(survey: Survey, checks: list[Check]) -> list[str]:
    def each(some: list[Check], words: Callable[[Check], str]) -> str:
        """The words for these checks. Occasions are named unless all have the same words."""
        if len(some) == len(checks) and len({*map(words, some)}) == 1:
            return words(some[0])
        return listed(f"{words(one)} ({one.occasion.title})" for one in some)

    who, said = _WHO[played(survey)], []
    if done := [one for one in checks if one.occasion.count.standing != DRAFT]:
        how = "marking every animal"
        if survey.record.model or survey.detections["score"].count():
            how = "removing false detections and adding missed animals"
        said.append(f"{who} checked {each(done, lambda one: one.extent)}, {how}.")
    sampled = [one for one in done if one.units and one.occasion.count.standing != COMPLETE]
    said += [_DRAWN[unit] for unit in sorted({one.unit for one in sampled})]
    if sampled:
        said.append(
            "The detector's count was corrected by a generalised regression estimator (Särndal et "
            "al. 1992). Its 95% interval is two standard errors on each side, widened to allow for "
            "one more large error than the sample met, and never below the animals confirmed."
        )
    for name in ("recall", "precision"):
        if known := [one for one in done if getattr(one, name) is not None]:
            values = each(known, lambda one, of=name: share(getattr(one, of)))  # type: ignore[misc]
            said.append(f"The detector's {name} was {values}.")
    if drafts := [one.occasion.title for one in checks if one.occasion.count.standing == DRAFT]:
        if not done and (judged := (survey.detections["status"] != schema.UNREVIEWED).sum()):
            said.append(f"{who} judged {judged:,} of the {len(survey.detections):,} detections.")
        said.append(
            f"No random sample was checked{f' for {listed(drafts)}' if done else ''}, so false and "
            "missed detections are not allowed for, and the count is a draft."
        )
    return said


def _totals(results: Results, checks: list[Check]) -> list[str]:
    totals = {one.title: total for one in results.occasions if (total := one.count.total)}
    said = [
        f"The total{f' of {title}' if len(checks) > 1 else ''} was estimated from {total.method}."
        for title, total in totals.items()
        if total.estimator != "census"
    ]
    if any("study_km2" in total.details for total in totals.values()):
        outside = listed(
            f"{total.details.get('outside', 0):,}" + (f" ({title})" if len(totals) > 1 else "")
            for title, total in totals.items()
        )
        said.append(f"Animals seen outside the study area, and left out, numbered {outside}.")
    if totals and (available := results.settings.availability):
        said.append(
            f"Totals were divided by an availability of {available:g} "
            f"(SE {results.settings.availability_se:g})."
        )
    elif totals:
        said.append("Totals are of animals visible from the air, with no allowance for the rest.")
    linked = any(one.count.linked_range[1] > one.count.linked_range[0] for one in results.occasions)
    doubts = {
        "linking": linked,
        "sampling the ground": any(total.estimator != "census" for total in totals.values()),
        "availability": results.settings.availability_se,
    }
    if totals and (sources := listed(name for name, used in doubts.items() if used)):
        said.append(f"The limits of the totals include the uncertainty from {sources}.")
    if any(len(one.ratios) and (one.ratios["se"] > 0).any() for one in results.occasions):
        said.append("The limits of ratios allow for their parts' covariance (Donner and Zou 2012).")
    return said

"""Assemble the report from a survey and its counts."""

import io
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna import __version__
from skyfauna.events import Reporter
from skyfauna.intake.run import run_summary
from skyfauna.layers import schema
from skyfauna.report import checks as checking
from skyfauna.report.flight import Flight, flight_of, ground_of, times_of
from skyfauna.report.methods import methods, model_in_words
from skyfauna.report.pages import embedded, page, thumbnail
from skyfauna.report.results import Occasion, Results, ratios_table, results_table
from skyfauna.report.settings_used import settings_used
from skyfauna.report.trends import trends_in
from skyfauna.report.words import Rows, area, listed
from skyfauna.settings import ReportSettings
from skyfauna.survey.count import DRAFT
from skyfauna.survey.pictures import Sources, around
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey

_CROPS = 12  # sample animals: two rows of the page
_CROP_PX = 150  # the side of each picture, as in templates/page.html
_MAPS = 4  # how many of the latest occasions get a map. A guess
_NOT_RECORDED = "Not recorded"


def report_page(
    survey: Survey, results: Results, settings: ReportSettings, reporter: Reporter
) -> str:
    from skyfauna.report.curve import draw_discovery
    from skyfauna.report.map import maps_of

    if coarse := bool(settings.coarsen):
        results = results.without_sections()
        survey = survey.noting(site=replace(site_of(survey), name=None, notes=None))
    occasions, last, curve = results.occasions, results.occasions[-1], io.BytesIO()
    if survey.discovery is not None:
        draw_discovery(survey.discovery).savefig(curve, format="png", dpi=100)
    flight, trends = flight_of(survey, occasions), trends_in(results)
    checks = [checking.check_of(survey, one) for one in occasions]
    return page(
        "report.html",
        title=settings.title or _title(survey, last),
        byline=" · ".join(filter(None, [site_of(survey).organisation, flight.dates])),
        headline=last.count.headline,
        lead=_lead(occasions),
        standing=last.count.trust,
        cautions=_cautions(survey, results, trends is None),
        tables=[*filter(None, map(results_table, occasions[::-1]))],
        draft=any(one.count.standing == DRAFT for one in occasions),
        played=checking.played_in_words(survey),
        ratios=ratios_table(occasions),
        trends=trends,
        maps=maps_of(occasions[::-1][:_MAPS], survey.coverage, settings.coarsen),
        coarse=coarse,
        survey=_details(survey, occasions, flight),
        checks=checking.checks_table(checks),
        review=checking.review_rows(survey),
        curve=curve.tell() and embedded(curve.getvalue(), "png"),
        crops=_crops(survey, last.animals, reporter),
        failed=_failed(survey.coverage),
        methods=methods(survey, results, flight, checks, trends is not None),
        settings=settings_used(survey, coarse),
        written=f"Written on {date.today()} by Skyfauna {__version__}",
        digest=(last.count.digest or "")[:12],
    )


def _title(survey: Survey, last: Occasion) -> str:
    if site := site_of(survey).name:
        return f"Aerial survey of {site}"
    names = (survey.record.detect or {}).get("find") or last.count.animals["label"].unique()[:4]
    return f"Aerial survey of {listed(names) or 'animals'}"


def _lead(occasions: list[Occasion]) -> str:
    last = occasions[-1]
    if not last.count.total:
        return last.count.spread
    where = last.count.total.where
    if len(occasions) > 1:
        where = f"on the last of {len(occasions)} occasions ({last.title}), {where}"
    return f"{where[0].upper()}{where[1:]}. {last.count.spread}"


def _cautions(survey: Survey, results: Results, no_trend: bool) -> list[str]:
    occasions = results.occasions
    said = checking.played_in_words(survey)
    for one in occasions:
        count, which = one.count, f" for {one.title}" if len(occasions) > 1 else ""
        said += [f"No total could be estimated{which}. {count.problem}"] * bool(count.problem)
        if outside := count.total and count.total.details.get("outside"):
            said.append(f"Seen outside the study area, and left out{which}: {outside:,}.")
        said += [*count.gaps, *count.cautions, *(count.total.cautions() if count.total else ())]
    if no_trend and (len(results.past) or len(occasions) > 1):
        said.append("There is no trend: it needs totals of the same animals on two known dates.")
    said = [one.replace(survey.name, Path(survey.name).name) for one in (*said, *results.cautions)]
    return [*dict.fromkeys(said)]


def _details(survey: Survey, occasions: list[Occasion], flight: Flight) -> Rows:
    def each(words: Callable[[Occasion], str]) -> str:
        said = {one.title: words(one) for one in occasions}
        if len(set(said.values())) == 1:
            return words(occasions[0])
        return "; ".join(f"{value} ({title})" for title, value in said.items() if value)

    site, model, looked = site_of(survey), survey.record.model, run_summary(survey)[1]
    images = "{processed:,} of {images:,} processed".format(**looked)
    for name, words in (("failed", "failed"), ("unvisited", "not visited")):
        images += f", {looked[name]:,} {words}" * bool(looked[name])
    rows = {
        "Site": site.name,
        "Organisation": site.organisation,
        "Observers": listed(site.observers),
        "Reviewers": checking.reviewers(survey),
        "Dates": listed(filter(None, (times_of(survey, one) for one in occasions))) or flight.dates,
        "Aircraft": site.aircraft,
        "Camera": flight.camera,
        "Height above ground": flight.height,
        "Ground resolution": flight.resolution,
        "Ground looked at": each(partial(ground_of, survey)),
        "Images": images if len(survey.coverage) else "",
        "Model": model and f"{model_in_words(survey)}, at a threshold of {model.threshold:.2g}",
    }
    more = {"Area of the total": each(_study_area), "Linking": each(_sightings)}
    more["Notes"] = site.notes or ""
    return [
        *((name, value or _NOT_RECORDED) for name, value in rows.items()),
        *((name, value) for name, value in more.items() if value),
    ]


def _study_area(occasion: Occasion) -> str:
    km2 = occasion.count.total and occasion.count.total.details.get("study_km2")
    return area(km2) if km2 else ""


def _sightings(occasion: Occasion) -> str:
    """A line on linking, or "" if no animal was seen more than once."""
    animals = occasion.animals
    if (sightings := int(animals["sightings"].sum())) == len(animals):
        return ""
    across = int((animals["lines"] > 1).sum())
    return (
        f"{sightings:,} sightings of {len(animals):,} animals, of which {across:,} were seen on "
        "more than one line"
    )


def _crops(survey: Survey, animals: pd.DataFrame, reporter: Reporter) -> list[dict[str, str]]:
    """Pictures of a random sample of the animals. Only their images are decoded."""
    drawn = animals.sample(min(_CROPS, len(animals)), random_state=0)
    cut = partial(around, margin=0.5, most_px=_CROP_PX)
    return [
        {
            "picture": thumbnail(rgb, _CROP_PX),
            "caption": "{label}, {status}".format(**drawn.loc[row]),
        }
        for row, rgb in Sources(survey).cut_out(drawn, cut, "Cutting out samples", reporter)
        if not isinstance(rgb, str)
    ]


def _failed(coverage: GeoDataFrame) -> Rows:
    failed = coverage[coverage["state"] == schema.FAILED].drop_duplicates("image")
    return [
        (Path(image).name, str(problem).replace(image, Path(image).name))
        for image, problem in zip(failed["image"], failed["problem"], strict=True)
    ]

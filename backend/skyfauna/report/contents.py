"""What the report shows of a survey and its count."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.events import Reporter
from skyfauna.geometry import true_areas_m2
from skyfauna.intake.run import looked_at
from skyfauna.layers import schema
from skyfauna.report.methods import methods
from skyfauna.report.pages import embedded, page, thumbnail
from skyfauna.settings import ReportSettings
from skyfauna.survey.count import Count
from skyfauna.survey.pictures import Sources, around
from skyfauna.survey.record import Record
from skyfauna.survey.survey import Survey

_CROPS, _CROP_PX = 18, 150

Rows = list[tuple[str, str]]


def report_page(survey: Survey, count: Count, settings: ReportSettings, reporter: Reporter) -> str:
    from skyfauna.report.curve import draw_discovery
    from skyfauna.report.map import map_png

    animals, facts, curve = count.animals, _facts(survey), io.BytesIO()
    if survey.discovery is not None:
        draw_discovery(survey.discovery).savefig(curve, format="png", dpi=100)
    picture = map_png(animals, survey.coverage, settings.coarsen)
    problem = [f"No total could be estimated. {count.problem}"] if count.problem else []
    problem = [said.replace(survey.name, Path(survey.name).name) for said in problem]
    return page(
        "report.html",
        title=settings.title
        or f"Survey of {', '.join(animals['label'].unique()[:4]) or 'animals'}",
        dates=_dates(survey),
        headline=count.headline,
        interval=count.spread,
        standing=count.trust,
        cautions=[*problem, *count.gaps, *count.cautions],
        counts=_counts(count),
        map=picture and embedded(picture, "png"),
        coarse=settings.coarsen,
        coverage=_coverage(survey.coverage, facts),
        curve=curve.tell() and embedded(curve.getvalue(), "png"),
        review=_review(survey, facts),
        crops=_crops(survey, animals, reporter),
        failed=_failed(survey.coverage),
        methods=methods(survey.record, count.total, facts),
        settings=_settings(survey.record, bool(settings.coarsen)),
    )


def _facts(survey: Survey) -> dict[str, Any]:
    photos = survey.footprints
    sizes = photos["gsd_m"].dropna()
    return looked_at(survey)[1] | {
        "reviewed": int((survey.detections["status"] != schema.UNREVIEWED).sum()),
        "photos": int(photos["problem"].isna().sum()),
        "aligned": photos["block"].notna().any(),
        "gsd_m": float(sizes.median()) if len(sizes) else None,
    }


def _dates(survey: Survey) -> str:
    times = survey.footprints["time"].dropna()
    if times.empty:
        return "The imagery records no date."
    first, last = pd.Timestamp(times.min()), pd.Timestamp(times.max())
    end = f"{last:%H:%M}" if first.date() == last.date() else f"{last:%Y-%m-%d %H:%M}"
    return f"Flown {first:%Y-%m-%d %H:%M} to {end}, by the camera's clock."


def _counts(count: Count) -> Rows:
    figures = count.figures()
    rows = [
        ("Counted in the images", count.seen),
        ("Their sightings", f"{figures['sightings']:,}"),
        ("Seen on more than one line", f"{figures['across_lines']:,}"),
        ("Doubted, and not counted", f"{count.doubted:,}"),
    ]
    if total := count.total:
        rows += [("The total is of animals", total.where), ("Method", total.method)]
    return rows


def _coverage(coverage: GeoDataFrame, facts: dict[str, Any]) -> Rows:
    if coverage.empty:
        return [("Images", "Not recorded, so ground with no animals may not have been looked at.")]
    rows = [("Images processed", f"{facts['processed']:,} of {facts['images']:,}")]
    rows += [("Not visited", f"{facts['unvisited']:,}"), ("Failed", f"{facts['failed']:,}")]
    seen = coverage.geometry[coverage["state"] == schema.PROCESSED].dropna().to_numpy()
    ground = GeoSeries([shapely.union_all(shapely.make_valid(seen))], crs=coverage.crs)
    if len(seen) and (m2 := true_areas_m2(ground)[0]) > 0:
        rows.append(("Ground looked at", f"{m2 / 1e4:,.2f} ha"))
    return rows


def _review(survey: Survey, facts: dict[str, Any]) -> Rows:
    rows = survey.detections
    accepted = rows["status"] == schema.ACCEPTED
    share = facts["reviewed"] / max(len(rows), 1)
    numbers = {
        "Accepted": (accepted & rows["score"].notna()).sum(),
        "Rejected": (rows["status"] == schema.REJECTED).sum(),
        "Added by the reviewer": (accepted & rows["score"].isna()).sum(),
    }
    ticks = {"Images or windows marked complete": survey.coverage, "Audited": survey.audit}
    numbers |= {name: one["complete"].sum() for name, one in ticks.items() if one is not None}
    if survey.links is not None:
        numbers["Links judged"] = (survey.links["status"] != schema.UNREVIEWED).sum()
    reviewed = f"{facts['reviewed']:,} of {len(rows):,} ({share:.0%})"
    return [("Detections reviewed", reviewed), *((name, f"{n:,}") for name, n in numbers.items())]


def _crops(survey: Survey, animals: pd.DataFrame, reporter: Reporter) -> list[dict[str, str]]:
    drawn = animals.sample(min(_CROPS, len(animals)), random_state=0)
    cut = partial(around, margin=0.5, most_px=_CROP_PX)
    return [
        {
            "picture": thumbnail(rgb, _CROP_PX),
            "caption": "{label}, {status}".format(**drawn.loc[row])
            + ("" if pd.isna(score := drawn["score"][row]) else f", score {score:.2f}"),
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


def _settings(record: Record, coarse: bool) -> Rows:
    """Those of the footprints may tell the place."""
    stages = {"footprints": None if coarse else record.footprints}
    stages |= {"detect": record.detect, "search": record.search, "link": record.link}
    return [
        (stage, ", ".join(f"{k} = {v}" for k, v in values.items() if v not in (None, [], ())))
        for stage, values in stages.items()
        if values
    ]

"""The report command."""

import io
import json
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import shapely
from geopandas import GeoSeries

from skyfauna.api.estimating import estimate_of_layers
from skyfauna.api.finished import animals_of, digest_of, finished
from skyfauna.api.linking import occasions_in_words
from skyfauna.api.looking import looked_at
from skyfauna.api.pictures import Sources, around
from skyfauna.api.results import Result, by_label
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, storable, within_limit
from skyfauna.geometry import true_areas_m2
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers, Source
from skyfauna.outputs import check_output, replacing
from skyfauna.report.methods import methods
from skyfauna.report.pages import embedded, page, thumbnail
from skyfauna.settings import ReportSettings

_CROPS, _CROP_PX = 18, 150
_TELLS_THE_PLACE = "footprints"

Rows = list[tuple[str, str]]


def report(
    survey: Location,
    output: Location,
    estimate: Location | None = None,
    reporting: ReportSettings = ReportSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """One HTML page with the count, how it was made, and what it rests on."""
    from skyfauna.report.curve import draw_discovery
    from skyfauna.report.map import map_png

    output, source = Path(output), Source.of(survey)
    check_output(output, [source.path, estimate], (".html", ".htm"))
    layers = finished(source.path, reporter)
    frames, animals, cautions = layers.frames, animals_of(layers), []
    try:
        total = (
            _given(estimate, source.path, layers)
            if estimate
            else estimate_of_layers(layers, source.path.name, reporter)
        )
    except UserError as error:
        if estimate:
            raise
        total, cautions = {}, [f"No total could be estimated. {error}"]
    cautions += occasions_in_words(layers)
    facts, curve = _facts(layers, total), io.BytesIO()
    if "discovery" in frames:
        draw_discovery(frames["discovery"]).savefig(curve, format="png", dpi=100)
    picture = map_png(animals, frames.get("coverage"), reporting.coarsen)
    noun = "individual" if "individuals" in frames else "detection"
    headline = f"{total['total']:,.0f} {total['quantity']}" if total else by_label(animals, noun)
    spread = total and total["high"] > total["low"]
    text = page(
        "report.html",
        title=reporting.title
        or f"Survey of {', '.join(animals['label'].unique()[:4]) or 'animals'}",
        dates=_dates(layers),
        headline=headline,
        interval=spread and f"95% interval: {total['low']:,.0f} to {total['high']:,.0f}.",
        cautions=cautions + _cautions(facts),
        counts=_counts(layers, by_label(animals, noun), total),
        map=picture and embedded(picture, "png"),
        coarse=reporting.coarsen,
        coverage=_coverage(layers, facts),
        curve=curve.tell() and embedded(curve.getvalue(), "png"),
        review=_review(layers, facts),
        crops=_crops(layers, animals, reporter),
        failed=_failed(layers),
        methods=methods(layers.record, facts),
        settings=_settings(layers.record, bool(reporting.coarsen)),
    )
    with replacing(output) as scratch:
        scratch.write_text(storable(text), encoding="utf-8")
    return Result([f"The report gives {headline}."], {"total": total.get("total")}, output)


def _given(estimate: Location, survey: Path, layers: Layers) -> dict[str, Any]:
    try:
        total = json.loads(within_limit(estimate, 10).read_bytes())
        total |= {name: float(total[name]) for name in ("total", "low", "high")}
        made_from, _, _ = total["input"], total["method"], total["quantity"]
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise UserError(f"{estimate} is not the output of estimate.") from error
    if made_from != survey.name:
        raise UserError(f"{estimate} is an estimate of {made_from}, not of {survey.name}.")
    if total.get("input_digest") != digest_of(layers):
        raise UserError(
            f"{survey} was reviewed or rerun after {estimate} was made. Run estimate again."
        )
    return dict(total)


def _facts(layers: Layers, total: dict[str, Any]) -> dict[str, Any]:
    frames, rows = layers.frames, layers.frames["detections"]
    photos = schema.conform(frames.get("footprints", pd.DataFrame()), schema.FOOTPRINTS)
    sizes = photos["gsd_m"].dropna()
    return (
        {"failed": 0, "unvisited": 0}
        | (looked_at(layers)[1] if "coverage" in frames else {})
        | {
            "detections": len(rows),
            "reviewed": int((rows["status"] != schema.UNREVIEWED).sum()),
            "photos": int(photos["problem"].isna().sum()),
            "aligned": photos["block"].notna().any(),
            "gsd_m": float(sizes.median()) if len(sizes) else None,
            "estimate": total,
        }
    )


def _dates(layers: Layers) -> str:
    times = layers.frames.get("footprints", {}).get("time", pd.Series()).dropna()
    if times.empty:
        return "The imagery records no date."
    first, last = pd.Timestamp(times.min()), pd.Timestamp(times.max())
    end = f"{last:%H:%M}" if first.date() == last.date() else f"{last:%Y-%m-%d %H:%M}"
    return f"Flown {first:%Y-%m-%d %H:%M} to {end}, by the camera's clock."


def _cautions(facts: dict[str, Any]) -> list[str]:
    said, left = [], facts["detections"] - facts["reviewed"]
    if not facts["estimate"].get("audited"):
        said.append(
            "There was no audit, so animals that the detector missed are not allowed for"
            + (f", nor false ones among the {left:,} unreviewed detections." if left else ".")
        )
    if facts["failed"] or facts["unvisited"]:
        said.append(
            f"Not every image was seen: {facts['unvisited']:,} were not visited, and "
            f"{facts['failed']:,} failed."
        )
    return said


def _counts(layers: Layers, seen: str, total: dict[str, Any]) -> Rows:
    rows = [("Counted in the images", seen)]
    if (animals := layers.frames.get("individuals")) is not None:
        counted = animals[animals["counted"].astype(bool)]
        rows += [
            ("Their sightings", f"{counted['sightings'].sum():,}"),
            ("Seen on more than one line", f"{(counted['lines'] > 1).sum():,}"),
            ("Doubted, and not counted", f"{len(animals) - len(counted):,}"),
        ]
    if total:
        where = (
            f"a study area of {km2:,.4g} km²"
            if (km2 := total.get("study_km2"))
            else "the ground that was surveyed"
        )
        rows += [("The total is for", where), ("Method", total["method"])]
    return rows


def _coverage(layers: Layers, facts: dict[str, Any]) -> Rows:
    if (coverage := layers.frames.get("coverage")) is None:
        return [("Images", "Not recorded, so ground with no animals may not have been looked at.")]
    rows = [("Images processed", f"{facts['processed']:,} of {facts['images']:,}")]
    rows += [("Not visited", f"{facts['unvisited']:,}"), ("Failed", f"{facts['failed']:,}")]
    seen = coverage.geometry[coverage["state"] == schema.PROCESSED].dropna().to_numpy()
    ground = GeoSeries([shapely.union_all(shapely.make_valid(seen))], crs=coverage.crs)
    if len(seen) and (m2 := true_areas_m2(ground)[0]) > 0:
        rows.append(("Ground looked at", f"{m2 / 1e4:,.2f} ha"))
    return rows


def _review(layers: Layers, facts: dict[str, Any]) -> Rows:
    frames, rows = layers.frames, layers.frames["detections"]
    accepted = rows["status"] == schema.ACCEPTED
    share = facts["reviewed"] / max(len(rows), 1)
    numbers = {
        "Accepted": (accepted & rows["score"].notna()).sum(),
        "Rejected": (rows["status"] == schema.REJECTED).sum(),
        "Added by the reviewer": (accepted & rows["score"].isna()).sum(),
    }
    for name, layer in (("Images or windows marked complete", "coverage"), ("Audited", "audit")):
        if layer in frames:
            numbers[name] = frames[layer]["complete"].fillna(False).astype(bool).sum()
    if "links" in frames:
        numbers["Links judged"] = (frames["links"]["status"] != schema.UNREVIEWED).sum()
    reviewed = f"{facts['reviewed']:,} of {len(rows):,} ({share:.0%})"
    return [("Detections reviewed", reviewed), *((name, f"{n:,}") for name, n in numbers.items())]


def _crops(layers: Layers, animals: pd.DataFrame, reporter: Reporter) -> list[dict[str, str]]:
    drawn = animals.sample(min(_CROPS, len(animals)), random_state=0)
    cut = partial(around, margin=0.5, most_px=_CROP_PX)
    return [
        {
            "picture": thumbnail(rgb, _CROP_PX),
            "caption": "{label}, {status}".format(**drawn.loc[row])
            + ("" if pd.isna(score := drawn["score"][row]) else f", score {score:.2f}"),
        }
        for row, rgb in Sources(layers).cut_out(drawn, cut, "Cutting out samples", reporter)
        if not isinstance(rgb, str)
    ]


def _failed(layers: Layers) -> Rows:
    coverage = schema.conform(layers.frames.get("coverage", pd.DataFrame()), schema.COVERAGE)
    failed = coverage[coverage["state"] == schema.FAILED].drop_duplicates("image")
    return [
        (Path(image).name, str(problem).replace(image, Path(image).name))
        for image, problem in zip(failed["image"], failed["problem"], strict=True)
    ]


def _settings(record: dict[str, Any], coarse: bool) -> Rows:
    stages = ("footprints", "detect", "search", "link")
    return [
        (
            stage,
            ", ".join(f"{k} = {v}" for k, v in record[stage].items() if v not in (None, [], ())),
        )
        for stage in stages
        if stage in record and not (coarse and stage == _TELLS_THE_PLACE)
    ]

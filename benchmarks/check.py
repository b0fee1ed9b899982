"""The sequential check to ±5%, replayed from public labels and on a simulated overlapping flight.

A set's held-out images are detected once by the default route, and then repeated until they hold
enough animals. The first seed of each case also goes through `audit --replay` and `estimate`, and
must give the same figures. DISCount is run on the same windows and the same boxes.
"""

import argparse
import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import data, machine
from geopandas import GeoDataFrame
from overlapping import ANIMALS, flight_over, flown
from species import SETS, labels_of

from skyfauna import api
from skyfauna.check.check import Check
from skyfauna.check.grid import Places
from skyfauna.check.stage import simulated_reviewer
from skyfauna.check.start import Start, plan_for
from skyfauna.estimate.sample import unit_of
from skyfauna.events import SILENT
from skyfauna.geometry import Array
from skyfauna.labels.reader import read_labels
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX, conform
from skyfauna.settings import AuditSettings, DetectSettings
from skyfauna.survey.survey import Survey

ASKED = AuditSettings(precision=0.05, separate=True)
SPARSE_SHARE, SEARCHED, FLIGHTS = 0.05, 0.5, 40
REDRAWN = "searched", "still", "walking"  # the survey itself is random, and is drawn FLIGHTS times
DISCOUNT_FIRST, DISCOUNT_FLOOR = 30, 0.5  # draws before it may stop; boxes added to each window
Part = tuple[Survey, pd.DataFrame]
"""A survey and its true boxes."""


def detected(name: str, keep: Path, like: str | None = None) -> Part:
    """Empty ground is searched `like` a set that has animals, and at their size."""
    labels, output = labels_of(name, True, keep), keep / f"{name}-{SETS[like or name][0]}.gpkg"
    if not output.exists():
        size = like and detected(like, keep)[0].record.model.sizes[0]["pixels"]
        asked = DetectSettings(find=SETS[like or name][0], size=size)
        api.detect([labels], output, asked, reporter=SILENT)
    return api.open_survey(output), read_labels(labels).boxes


def pooled(parts: list[tuple[Part, int]], folder: Path) -> Part:
    """Each part so many times over, as separate images with no place."""
    tables: list[list[pd.DataFrame]] = [[], [], [], []]
    for number, ((survey, true), copies) in enumerate(parts):
        for copy in range(copies):
            (own := folder / f"{number}-{copy}").mkdir(parents=True, exist_ok=True)
            names = {image: str(own / Path(image).name) for image in survey.coverage["image"]}
            for image, name in names.items():
                Path(name).exists() or Path(name).symlink_to(image)
            coverage = survey.coverage.assign(image_hash=None, date=None)
            layers = survey.detections, survey.weak, coverage, true
            for table, rows in zip(tables, layers, strict=True):
                table.append(pd.DataFrame(rows).assign(image=rows["image"].map(names)))
    *layers, true = (pd.concat(table, ignore_index=True) for table in tables)
    found, weak, coverage = (
        GeoDataFrame(one.assign(geometry=None), crs=schema.PIXEL_SPACE) for one in layers
    )
    record = replace(parts[0][0][0].record, shown=None)
    survey = Survey(weak=weak, coverage=conform(coverage, schema.COVERAGE), record=record)
    return with_boxes(survey, found), true


def with_boxes(survey: Survey, boxes: pd.DataFrame) -> Survey:
    """As if its detector had found these."""
    rows, places = pd.DataFrame(boxes).reset_index(drop=True), Places(survey)
    shapes, values = np.full(len(rows), None), rows[BOX].to_numpy(float)
    for image, own in rows.groupby("image").indices.items():
        shapes[own] = places.shapes(image, values[own])
    rows = rows.assign(id=rows.index + 1, status=schema.UNREVIEWED, geometry=shapes)
    found = survey.coverage["image"].map(rows["image"].value_counts()).fillna(0).astype("Int64")
    return replace(
        survey,
        detections=conform(GeoDataFrame(rows, crs=survey.coverage.crs), schema.DETECTIONS),
        coverage=survey.coverage.assign(found=found),
    )


def good(
    survey: Survey, true: pd.DataFrame, rng: np.random.Generator, recall: float = 0.95
) -> Survey:
    """A simulated detector with one false box to twenty animals, anywhere in the images."""
    found, false = true[rng.random(len(true)) < recall], true.sample(frac=0.05, random_state=rng)
    images = survey.coverage.sample(len(false), replace=True, random_state=rng)
    sides = false[BOX[2:]].to_numpy() - false[BOX[:2]].to_numpy()
    starts = rng.random(sides.shape) * (images[BOX[2:]].to_numpy(float) - sides)
    false = false.assign(
        image=images["image"].to_numpy(),
        **dict(zip(BOX, np.hstack([starts, starts + sides]).T, strict=True)),
    )
    boxes = pd.concat(
        [
            found.assign(score=rng.uniform(0.6, 1, len(found))),
            false.assign(score=rng.uniform(0.5, 0.9, len(false))),
        ]
    )
    plain = replace(survey, weak=survey.weak[:0], record=replace(survey.record, model=None))
    return with_boxes(plain, boxes[["image", "score", *BOX]].round(2).assign(label="animal"))


def halved(survey: Survey, rng: np.random.Generator, by_image: bool = False) -> Survey:
    """Without a random half of its boxes, or of its images' boxes."""
    blind = survey.coverage["image"][rng.random(len(survey.coverage)) < 0.5]
    found, weak = (
        rows[~rows["image"].isin(blind) if by_image else rng.random(len(rows)) < 0.5]
        for rows in (survey.detections, survey.weak)
    )
    return with_boxes(replace(survey, weak=weak), found)


def searched(survey: Survey, rng: np.random.Generator) -> Survey:
    """As a random search of half of its images leaves it."""
    rows = survey.coverage.assign(inclusion=SEARCHED, selected="random")
    left = rng.permutation(len(rows)) < len(rows) * (1 - SEARCHED)
    rows.loc[left, ["state", "problem"]] = schema.SKIPPED, schema.NOT_VISITED
    found, weak = (
        one[one["image"].isin(rows["image"][~left])] for one in (survey.detections, survey.weak)
    )
    return with_boxes(replace(survey, coverage=rows, weak=weak), found)


def as_coco(survey: Survey, true: pd.DataFrame, path: Path) -> Path:
    ids = {image: n for n, image in enumerate(survey.coverage["image"])}
    boxes = [
        {"image_id": ids[image], "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0]}
        for image, x0, y0, x1, y1 in true[["image", *BOX]].itertuples(index=False)
    ]
    images = [{"id": n, "file_name": image} for image, n in ids.items()]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "animal"}]}
    path.write_text(json.dumps(content))
    return path


def discount(true: Array, found: Array, rng: np.random.Generator) -> tuple[int, float, float]:
    """Perez, Maji and Sheldon's sampling: distinct windows, the total, and its half-width."""
    chances = (found + DISCOUNT_FLOOR) / (found + DISCOUNT_FLOOR).sum()
    drawn, n = rng.choice(len(true), 8 * len(true), p=chances), np.arange(1, 8 * len(true) + 1)
    values = true[drawn] / chances[drawn]
    mean = values.cumsum() / n
    half = 1.96 * np.sqrt(((values**2).cumsum() / n - mean**2).clip(0) / n)
    if not (stops := (half <= ASKED.precision * mean) & (n >= DISCOUNT_FIRST) & (mean > 0)).any():
        return len(true), true.sum(), 0
    return len(set(drawn[: stops.argmax() + 1])), mean[stops.argmax()], half[stops.argmax()]


def replays(
    survey: Survey, true: pd.DataFrame, seeds: range, keep: Path, verify: bool
) -> pd.DataFrame:
    labels, start = (
        as_coco(survey, true, keep / "labels.json"),
        Start(survey, plan_for(survey, ASKED)),
    )
    reviewer = simulated_reviewer(survey, labels, start.plan.label)
    windows, rows = start.frame.windows, []
    animals = ANIMALS if "animal" in true else len(true)
    held, found = (
        np.bincount(
            unit_of(one.dropna(subset=BOX), windows, False) + 1, minlength=len(windows) + 1
        )[1:]
        for one in (true, survey.detections)
    )
    for seed in seeds:
        reviewer.complete(check := Check(start, seed=seed))
        got, ticks = (
            check.progress.estimate,
            [
                json.loads(r["detail"])
                for r in check.rows
                if r["verdict"] == "complete" and "detail" in r
            ],
        )
        rows.append({
            "holds": got.low - 1e-6 <= animals <= got.high + 1e-6,
            "bias": got.total / animals - 1,
            "reach": got.reach,
            "windows": len(ticks),
            "actions": sum(one["actions"] for one in ticks),
        })  # fmt: skip
        if "animal" not in true and not survey.unvisited:
            n, total, half = discount(held, found, np.random.default_rng(seed))
            rows[-1] |= {"DISCount": n, "which holds": abs(total - animals) <= half}
        if survey.unvisited:
            seen = true["image"].isin(survey.images(schema.PROCESSED)).sum()
            rows[-1]["bias of the search alone"] = seen / SEARCHED / animals - 1
        if verify and seed == seeds[0]:
            figures = api.audit(survey, None, replace(ASKED, seed=seed), SILENT, labels).figures
            np.testing.assert_allclose(
                [figures["total"], figures["high"]], [got.total, got.high], 2e-3
            )
    return pd.DataFrame(rows).assign(animals=animals, of=len(windows), occupied=(held > 0).mean())


def cases(name: str, keep: Path) -> Iterator[tuple[str, Part]]:
    rng, scratch = np.random.default_rng(0), keep / name
    if name in ("still", "walking"):
        base = flown(keep / "flight")
        for flight in range(FLIGHTS):
            true = flight_over(base, name == "walking", np.random.default_rng(flight))
            yield "good", (good(base, true, rng), true)
            yield "half", (good(base, true, rng, 0.5), true)
        return
    source = name if name in SETS else "elephant-seals"
    part = detected(source, keep)
    parts = [(part, -(-(4000 if name == "elephant-seals" else 2000) // len(part[1])))]
    if name == "sparse":
        empty = detected("empty-ground", keep, source)
        windows = [
            len(Start(one, plan_for(one, ASKED)).frame.windows) for one in (part[0], empty[0])
        ]
        parts.append((empty, round(windows[0] * (1 / SPARSE_SHARE - 1) / windows[1])))
    survey, true = pooled(parts, scratch)
    if name == "searched":
        yield from (("shipped", (searched(survey, rng), true)) for _ in range(FLIGHTS))
        return
    yield "shipped", (survey, true)
    yield "half", (halved(survey, rng), true)
    if name in ("elephants", "penguins"):
        yield "good", (good(survey, true, rng), true)
    if name in ("elephant-seals", "yak"):
        yield "half, by image", (halved(survey, rng, by_image=True), true)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*(name for name in SETS if name != "empty-ground"), "sparse", *REDRAWN]
    parser.add_argument("sets", nargs="*", default=names)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the detections")
    options = parser.parse_args()
    options.keep.mkdir(exist_ok=True)
    print(machine(), data().name)
    for name in options.sets:
        runs: dict[str, list[pd.DataFrame]] = {}
        for detector, part in cases(name, options.keep.resolve()):
            done, each = (
                runs.setdefault(detector, []),
                options.seeds // (FLIGHTS if name in REDRAWN else 1),
            )
            seeds = range(each * len(done), each * (len(done) + 1))
            done.append(replays(*part, seeds, options.keep, not done and detector != "half"))
        for detector, done in runs.items():
            means = pd.concat(done).mean().items()
            print(f"{name}, {detector}:", ", ".join(f"{k} {v:.4g}" for k, v in means), flush=True)

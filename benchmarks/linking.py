"""Linking under a simulated camera over real goat tracks. Give: goats, varied, colony or speed."""

import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from common import data, machine
from geopandas import GeoDataFrame
from herds import Herd, Plan, fly
from pair_scores import pair_f1

from skyfauna.events import QUIET
from skyfauna.geometry import Array, flatten
from skyfauna.layers.reading import as_detections, as_footprints
from skyfauna.link.linking import link_sightings
from skyfauna.settings import LinkSettings

FLIGHT_S = 240
VARIED = {
    # name: (plan, goats)
    "4 goats": (Plan(), 4),
    "48 goats": (Plan(), 48),
    "25% side overlap": (Plan(spacing_m=45), 16),
    "75% side overlap": (Plan(spacing_m=15), 16),
    "30% forward overlap": (Plan(interval_s=4), 16),
    "photo error 0.3 m": (Plan(photo_error_m=0.3), 16),
    "photo error 4 m, yaw 3°": (Plan(photo_error_m=4, yaw_error_deg=3), 16),
    "box error 0.5 m": (Plan(box_error_m=0.5), 16),
    "30% missed": (Plan(missed=0.3), 16),
    "a false box in 1 photo of 5": (Plan(false_a_photo=0.2), 16),
}


def goat_tracks() -> Array:
    """(second, goat), with the collars' gaps bridged."""
    rows = pd.read_csv(data("tracks", "goats.csv"))
    rows[["x", "y"]] = flatten(rows[["lon", "lat"]].to_numpy())
    wide = rows.pivot(index="second", columns="animal").interpolate(limit_direction="both")
    return wide["x"].to_numpy() + 1j * wide["y"].to_numpy()


def goats(tracks: Array, count: int, rng: np.random.Generator) -> Herd:
    """From a random time. A larger herd is several times' herds side by side."""
    parts = []
    for _ in range(-(-count // tracks.shape[1])):
        part = tracks[rng.integers(len(tracks) - FLIGHT_S) :][:FLIGHT_S]
        parts.append(part - part[FLIGHT_S // 2].mean() + rng.uniform(-15, 15, 2) @ (1, 1j))
    herd = np.hstack(parts)
    herd = herd[:, rng.permutation(herd.shape[1])[:count]]
    return lambda s: herd[int(s)] + s % 1 * (herd[int(s) + 1] - herd[int(s)])


def scored(sightings: GeoDataFrame, footprints: GeoDataFrame, **more: object) -> dict[str, object]:
    if (sightings["animal"] < 0).any():
        sightings = sightings.assign(score=0.7)  # for true and false alike
    layers = as_detections(sightings, "sightings"), as_footprints(footprints, "footprints")
    start = time.perf_counter()
    frames, counts = link_sightings(*layers, LinkSettings(), QUIET, **more)
    seconds, (count,) = time.perf_counter() - start, counts.values()
    rows, links = frames["detections"], frames["links"]
    animal = rows["animal"].where(rows["animal"] >= 0, -1 - rows.index.to_series())
    true, by_id = animal[animal >= 0].nunique(), animal.set_axis(rows["id"])
    right = by_id[links["from_id"]].to_numpy() == by_id[links["to_id"]].to_numpy()
    return {
        "sightings": len(rows),
        "true": true,
        "error": abs(count["count"] / true - 1),
        "bias": count["count"] / true - 1,
        "f1": pair_f1(animal, rows["individual"]),
        "covers": count["low"] <= true <= count["high"],
        "width": (count["high"] - count["low"]) / true,
        "seconds": seconds,
        "links": pd.DataFrame({"probability": links["probability"], "right": right}),
    }


def flights(plan: Plan, count: int, seeds: range) -> pd.DataFrame:
    tracks, generators = goat_tracks(), map(np.random.default_rng, seeds)
    return pd.DataFrame(
        scored(*fly(goats(tracks, count, rng), plan, "goat", rng)) for rng in generators
    )


def show(name: str, runs: pd.DataFrame) -> None:
    means = runs.drop(columns="links").astype(float).mean()
    print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in means.items()), flush=True)


def show_calibration(runs: pd.DataFrame) -> None:
    links = pd.concat(list(runs["links"]))
    bins = pd.cut(links["probability"], [-1, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
    print(links.groupby(bins).agg(["mean", "size"]).round(3).iloc[:, :3])


def colony(seed: int, spacing_m: float, plan: Plan) -> dict[str, object]:
    """5,000 still animals, scattered so that none is nearer another than half the spacing."""
    rng = np.random.default_rng(seed)
    cells = np.column_stack(np.divmod(rng.permutation(76**2)[:5000], 76)) - 37.5
    places = spacing_m * (cells + rng.uniform(-0.25, 0.25, cells.shape)) @ (1, 1j)
    return scored(*fly(lambda _: places, plan, "penguin", rng))


def many_herds(sightings: int) -> tuple[GeoDataFrame, GeoDataFrame]:
    """Herds of 16 goats, 120 m apart, each moving as the real one did at some time."""
    rng, tracks = np.random.default_rng(0), goat_tracks()
    rows = 4
    columns = round(sightings / 78 / rows)
    plan = Plan(lines=4 * columns, length_m=120 * rows)
    starts = rng.integers(len(tracks) - 600, size=(columns, rows))
    line_s = plan.length_m / plan.speed_m_s + plan.turn_s

    def herds(seconds: float) -> Array:
        places = np.full((columns, rows, tracks.shape[1]), np.nan, complex)
        for column in range(max(int(seconds / line_s / 4) - 1, 0), columns)[:3]:
            now = np.clip(seconds - (4 * column - 2) * line_s, 0, 590)
            own = tracks[starts[column] + int(now)] - tracks[starts[column] + 280].mean(1)[:, None]
            home = 120 * (column - (columns - 1) / 2 + 1j * (np.arange(rows) - (rows - 1) / 2))
            places[column] = own + home[:, None]
        return places.ravel()

    return fly(herds, plan, "goat", rng)


def repeated(layers: tuple[GeoDataFrame, GeoDataFrame], times: int) -> list[GeoDataFrame]:
    """The same survey again and again, each north of the last and after it, as one occasion."""
    (sightings, photos), parts = layers, []
    for n in range(times):
        later = {"time": photos["time"] + n * (np.ptp(photos["time"]) + pd.Timedelta(minutes=1))}
        changes = (
            {"animal": sightings["animal"] + 10**6 * n},
            later | {"line": photos["line"] + 10**4 * n},
        )
        parts.append([
            one.assign(image=f"{n:02}/" + one["image"], geometry=one.translate(0, 1000 * n), **more)
            for one, more in zip(layers, changes, strict=True)
        ])  # fmt: skip
    return [pd.concat(one, ignore_index=True) for one in zip(*parts, strict=True)]


if __name__ == "__main__":
    print(machine())
    if "goats" in sys.argv:
        show("as in the trial", runs := flights(Plan(), 16, range(100)))
        show_calibration(runs)
    if "varied" in sys.argv:
        for name, (plan, count) in VARIED.items():
            show(name, flights(plan, count, range(30)))
    if "colony" in sys.argv:
        dense = Plan(lines=12, length_m=140, spacing_m=12, speed_m_s=4.5)
        show("1 m apart", pd.DataFrame([colony(0, 1.0, dense)]))
        show("with yaw errors", pd.DataFrame([colony(1, 1.0, replace(dense, yaw_error_deg=2))]))
    if "speed" in sys.argv:
        survey = many_herds(9400)
        for times in (10, 100):
            show("many herds", pd.DataFrame([scored(*repeated(survey, times))]))

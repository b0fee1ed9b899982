"""Linking under a simulated camera. Give any of: goats, mingling, drifting, colonies, speed.

The model is tuned on the first half of the goats' hour. Add `test` for the second half.
"""

import json
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from common import data, machine
from geopandas import GeoDataFrame
from herds import Herd, Plan, fly
from pair_scores import pair_f1

from skyfauna.events import QUIET
from skyfauna.geometry import Array, flatten
from skyfauna.layers.reader import as_detections, as_footprints
from skyfauna.link.sightings import link_sightings
from skyfauna.settings import LinkSettings

Layers = tuple[GeoDataFrame, GeoDataFrame]
FLIGHT_S = 240


@dataclass(frozen=True)
class Case:
    plan: Plan = field(default_factory=Plan)
    goats: int = 16
    travel_m_s: float = 0
    """Added to the goats' own movement, in a random direction."""
    scores: tuple[float, float] | None = None
    """The mean scores of true and of false boxes."""
    flights: int = 30


CASES = {
    "standard": Case(flights=100),
    "4 goats": Case(goats=4),
    "48 goats": Case(goats=48),
    "25% side overlap": Case(Plan(spacing_m=45)),
    "75% side overlap": Case(Plan(spacing_m=15)),
    "30% forward overlap": Case(Plan(interval_s=4)),
    "photo error 0.3 m": Case(Plan(photo_error_m=0.3)),
    "photo error 4 m, yaw 3°": Case(Plan(photo_error_m=4, yaw_error_deg=3)),
    "box error 0.5 m": Case(Plan(box_error_m=0.5)),
    "30% missed": Case(Plan(missed=0.3)),
    "20 false boxes, scored like the true": Case(Plan(false_a_photo=0.2), scores=(0.7, 0.7)),
    "20 false boxes, scored lower": Case(Plan(false_a_photo=0.2), scores=(0.8, 0.62)),
    "30% missed, with scores": Case(Plan(missed=0.3), scores=(0.7, 0.7)),
    "travelling at 0.5 m/s": Case(travel_m_s=0.5),
    "travelling at 0.5 m/s, photo error 0.3 m": Case(Plan(photo_error_m=0.3), travel_m_s=0.5),
}
ALIGNED = Plan(4, 70, 14, 4, across_m=40, along_m=30, photo_error_m=0.1, box_error_m=0.1)
DENSE = Plan(lines=12, length_m=140, spacing_m=12, speed_m_s=4.5)
COLONIES = {
    # name: (animals, spacing in metres, label, plan, score, flights)
    "seals, 10% missed": (600, 0.9, "harbor seal", ALIGNED, 0.7, 4),
    "seals, 50% missed": (600, 0.9, "harbor seal", replace(ALIGNED, missed=0.5), 0.7, 4),
    "seals, 50% missed, little overlap": (
        600, 0.9, "harbor seal", replace(ALIGNED, missed=0.5, spacing_m=28, interval_s=3), 0.7, 4
    ),
    "seals, 30% missed, not aligned": (
        600, 0.9, "harbor seal", replace(ALIGNED, missed=0.3, photo_error_m=1.5, yaw_error_deg=2),
        0.7, 4,
    ),
    "penguins, not aligned": (5000, 1.0, "penguin", replace(DENSE, yaw_error_deg=2), None, 1),
}  # fmt: skip


def goat_tracks(half: int) -> Array:
    """(second, goat) in the first half hour (0) or the second (1), with the gaps bridged."""
    rows = pd.read_csv(data("tracks", "goats.csv"))
    rows[["x", "y"]] = flatten(rows[["lon", "lat"]].to_numpy())
    wide = rows.pivot(index="second", columns="animal").interpolate(limit_direction="both")
    return np.array_split(wide["x"].to_numpy() + 1j * wide["y"].to_numpy(), 2)[half]


def goats(tracks: Array, count: int, rng: np.random.Generator, travel_m_s: float = 0) -> Herd:
    """From a random time. A larger herd is several times' herds side by side."""
    parts = []
    for _ in range(-(-count // tracks.shape[1])):
        part = tracks[rng.integers(len(tracks) - FLIGHT_S) :][:FLIGHT_S]
        parts.append(part - part[FLIGHT_S // 2].mean() + rng.uniform(-15, 15, 2) @ (1, 1j))
    herd = np.hstack(parts)
    herd = herd[:, rng.permutation(herd.shape[1])[:count]]
    if travel_m_s:
        velocity = travel_m_s * np.exp(2j * np.pi * rng.random())
        herd = herd + velocity * (np.arange(FLIGHT_S) - FLIGHT_S // 2)[:, None]
    return lambda s: herd[int(s)] + s % 1 * (herd[int(s) + 1] - herd[int(s)])


def flights(case: Case, tracks: Array, turned: bool = False) -> Iterator[Layers]:
    """The goats mostly walk one way. Tuning has them `turned`, so as not to learn which."""
    for seed in range(case.flights):
        rng = np.random.default_rng(seed)
        herd = goats(tracks * np.exp(2.4j * seed * turned), case.goats, rng, case.travel_m_s)
        sightings, photos = fly(herd, case.plan, "goat", rng)
        if case.scores:
            true, false = case.scores
            spread = rng.normal(0, 0.1 * (true != false), len(sightings))
            score = np.where(sightings["animal"] < 0, false, true) + spread
            sightings = sightings.assign(score=score.clip(0.5, 0.99))
        yield sightings, photos


def scored(sightings: GeoDataFrame, footprints: GeoDataFrame, **more: object) -> dict[str, object]:
    layers = as_detections(sightings, "sightings"), as_footprints(footprints, "footprints")
    start = time.process_time()
    frames, counts = link_sightings(*layers, LinkSettings(), QUIET, **more)
    seconds, (count,) = time.process_time() - start, counts.values()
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


def show(name: str, runs: pd.DataFrame) -> None:
    means = runs.drop(columns="links").astype(float).mean()
    print(f"{name}:", ", ".join(f"{k} {v:.3f}" for k, v in means.items()), flush=True)


def show_calibration(runs: pd.DataFrame) -> None:
    links = pd.concat(list(runs["links"]))
    bins = pd.cut(links["probability"], [-1, 0.2, 0.4, 0.6, 0.8, 0.95, 1])
    print(links.groupby(bins).agg(["mean", "size"]).round(3).iloc[:, :3])


def colony(
    seed: int, animals: int, spacing_m: float, label: str, plan: Plan, score: float | None
) -> Layers:
    """Still animals, scattered so that none is nearer another than half the spacing."""
    rng, side = np.random.default_rng(seed), int(np.sqrt(1.16 * animals))
    cells = np.column_stack(np.divmod(rng.permutation(side**2)[:animals], side)) - (side - 1) / 2
    places = spacing_m * (cells + rng.uniform(-0.25, 0.25, cells.shape)) @ (1, 1j)
    sightings, photos = fly(lambda _: places, plan, label, rng)
    return sightings.assign(score=score), photos


def with_turned_photo(layers: Layers, degrees: float) -> Layers:
    """The compass is wrong by so much in the photo with the most sightings."""
    sightings, photos = (one.copy() for one in layers)
    name = sightings["image"].value_counts().index[0]
    centre = photos.geometry[photos["image"] == name].iloc[0].centroid
    for layer in (sightings, photos):
        own = layer["image"] == name
        layer.loc[own, "geometry"] = layer.geometry[own].rotate(degrees, origin=centre)
    return sightings, photos


def haul_out(seed: int, plan: Plan, uneven: bool) -> Layers:
    """The places of real harbor seals: the 25 fullest tiles of 10 m, shuffled side by side.

    If `uneven`, each seal has its own chance of being missed, as under a real detector.
    """
    rng, labels = np.random.default_rng(seed), data("detection", "harbor-seals", "train.json")
    boxes = pd.DataFrame(json.loads(labels.read_text())["annotations"])
    tile = pd.Index(rng.permutation(boxes["image_id"].value_counts().index[:25]))
    tile = tile.get_indexer(boxes["image_id"])
    places = 0.02 * np.array([*boxes["bbox"]]) @ (1, 1j, 0.5, 0.5j) + 10 * (
        tile % 5 + tile // 5 * 1j
    )
    places = places[tile >= 0] - 25 - 25j
    sightings, photos = fly(lambda _: places, replace(plan, missed=0), "harbor seal", rng)
    missed = (
        rng.beta(2, 2 / plan.missed - 2, len(places)) if uneven else 0 * places.real + plan.missed
    )
    seen = rng.random(len(sightings)) > missed[sightings["animal"]]
    return sightings[seen].reset_index(drop=True).assign(score=0.7), photos


def many_herds(sightings: int, tracks: Array, seed: int) -> Layers:
    """Herds of 16 goats, 120 m apart, each moving as the real one did at some time."""
    rng, rows = np.random.default_rng(seed), 4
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


def repeated(layers: Layers, times: int) -> list[GeoDataFrame]:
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
    tracks = goat_tracks("test" in sys.argv)
    if "goats" in sys.argv:
        for name, case in CASES.items():
            show(name, runs := pd.DataFrame(scored(*one) for one in flights(case, tracks)))
            if name == "standard":
                show_calibration(runs)
    if "mingling" in sys.argv:
        show("mingling", pd.DataFrame(scored(*many_herds(2500, tracks, n)) for n in range(20)))
    if "drifting" in sys.argv:
        # Only in the first half hour does the herd travel. It goes east, as the lines advance.
        for name, turn in (("with the lines", 1), ("against the lines", -1)):
            runs = (scored(*many_herds(2500, goat_tracks(0) * turn, n)) for n in range(10, 16))
            show(f"drifting {name}", pd.DataFrame(runs))
    if "colonies" in sys.argv:
        for name, (*kind, count) in COLONIES.items():
            seeds = 100 * ("test" in sys.argv) + np.arange(count)
            show(name, pd.DataFrame(scored(*colony(seed, *kind)) for seed in seeds))
        for box_m, uneven in ((0.05, False), (0.1, False), (0.1, True)):
            plan = replace(ALIGNED, lines=5, missed=0.5, box_error_m=box_m)
            runs = pd.DataFrame(
                scored(*haul_out(seed, plan, uneven)) for seed in seeds[0] + np.arange(4)
            )
            show(f"real places, 50% missed, box error {box_m} m, {uneven=}", runs)
        for degrees in (10, -15, 20, -30, 60):
            seals = colony(
                seeds[0] + abs(degrees), *COLONIES["seals, 30% missed, not aligned"][:-1]
            )
            runs = pd.DataFrame([scored(*with_turned_photo(seals, degrees))])
            show(f"one photo turned by {degrees}°", runs)
    if "speed" in sys.argv:
        show("many herds", pd.DataFrame([scored(*repeated(many_herds(9400, tracks, 0), 13))]))

"""identify on five species that it has not seen. Give: accuracy or speed.

For each individual with n pictures, the first min(3, n // 2) are the gallery and the last the
queries. Each set is also scored with weights that were fitted on the other four alone.
"""

import sys
import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from common import IDENTITIES, data, machine
from scipy.optimize import minimize

from skyfauna.events import QUIET
from skyfauna.geometry import Array
from skyfauna.hub import registry
from skyfauna.identify.embedding import Dino
from skyfauna.identify.gallery import Features, features_of
from skyfauna.identify.index import Index
from skyfauna.identify.keypoints import Keypoints
from skyfauna.identify.portraits import Herd, read_gallery, read_portrait
from skyfauna.identify.ranking import Cues, Identifier, Weights

NEW_SHARE = 1 / 3


@dataclass(frozen=True)
class Run:
    cues: list[Cues]
    truth: Array
    """The place of each query's individual, or -1."""

    def answers(self, weights: Weights) -> tuple[Array, Array]:
        who, new = zip(*(one.chances(NEW_SHARE, weights) for one in self.cues), strict=True)
        return np.array(who), np.array(new)


def features(index: Index, name: str) -> tuple[list[Features], list[Features], Array]:
    gallery, queries = Herd(name, read_gallery(data("identities", name))).halves()
    known = [index.features(read_portrait(file), 1) for file in gallery.files]
    return known, [index.features(read_portrait(file), 4) for file in queries.files], gallery.names


def run(known: list[Features], asked: list[Features], names: Array, kept: Array) -> Run:
    identifier = Identifier([known[n] for n in np.flatnonzero(kept)], names[kept], QUIET)
    places = {name: place for place, name in enumerate(identifier.individuals)}
    return Run([*map(identifier.cues, asked)], np.array([places.get(name, -1) for name in names]))


def fitted(runs: list[tuple[Run, Run]]) -> Weights:
    def loss(values: Array) -> float:
        total = 0.0
        for closed, opened in runs:
            who, new = closed.answers(Weights(*values))[0], opened.answers(Weights(*values))[1]
            right = who[np.arange(len(who)), closed.truth] * np.where(
                opened.truth < 0, new, 1 - new
            )
            total -= np.log(right + 1e-12).mean() * np.sqrt(len(who))
        return total

    return Weights(*minimize(loss, [3, 0.5, 3, 0.5], method="L-BFGS-B", tol=1e-4).x.round(2))


def accuracy(index: Index) -> None:
    runs = {}
    for name in IDENTITIES:
        known, asked, names = features(index, name)
        third = np.unique(names, return_inverse=True)[1] % 3 == 0
        runs[name] = run(known, asked, names, names == names), run(known, asked, names, ~third)
    print("fitted on all:", fitted([*runs.values()]))
    for name, (closed, opened) in runs.items():
        others = fitted([one for other, one in runs.items() if other != name])
        for source, weights in (("shipped", Weights()), (others, others)):
            order = np.argsort(-closed.answers(weights)[0], 1) == closed.truth[:, None]
            who, new = opened.answers(weights)
            gone, chance = opened.truth < 0, (1 - new) * who.max(1)
            right = who.argmax(1) == opened.truth
            print(
                f"{name}: top-1 {order[:, 0].mean():.3f}, top-5 {order[:, :5].any(1).mean():.3f}; "
                f"called new: {(new[gone] > 0.5).mean():.2f} of the new, "
                f"{(new[~gone] > 0.5).mean():.2f} of the known; named {(chance > 0.5).mean():.2f}, "
                f"rightly {right[chance > 0.5].mean():.2f}; mean first score {chance.mean():.2f}, "
                f"right {right.mean():.2f} ({source})",
                flush=True,
            )


def speed(index: Index) -> None:
    """The zebra gallery, hidden among jittered copies of the features of the other sets."""
    rng, (known, _, names) = np.random.default_rng(0), features(index, "zebra")
    stock = [
        one for name in [*IDENTITIES][1:] for part in features(index, name)[:2] for one in part
    ]
    for n in range(10_000 - len(known)):
        one = stock[n % len(stock)]
        points = [
            Keypoints(
                own.frames,
                own.descriptors ^ rng.integers(8, size=own.descriptors.shape, dtype="u1"),
            )
            for own in one.keypoints
        ]
        known.append(
            Features(
                points, one.vectors[:1] + rng.normal(0, 0.05, one.vectors[:1].shape).astype("f")
            )
        )
    everyone = np.array([*names, *(f"other {n // 3}" for n in range(len(known) - len(names)))])
    start = time.perf_counter()
    identifier = Identifier(known, everyone, QUIET)
    print(f"{len(known):,} indexed pictures are ready in {time.perf_counter() - start:.0f} s")
    files = Herd("", read_gallery(data("identities", "zebra"))).halves()[1].files
    embed, seconds, right = Dino("auto", QUIET), [], []
    for file, name in zip(files[::3], names[::3], strict=True):
        start = time.perf_counter()
        chances = identifier.cues(features_of(read_portrait(file), embed, 4)).chances(NEW_SHARE)[0]
        seconds.append(time.perf_counter() - start)
        right.append(identifier.individuals[chances.argmax()] == name)
    print(f"a query: median {np.median(seconds):.2f} s, then at most {max(seconds[1:]):.2f} s")
    print(f"top-1 {np.mean(right):.2f}")


if __name__ == "__main__":
    print(machine())
    with closing(
        Index(Dino("auto", QUIET), registry()["dinov2"]["revision"], QUIET)
    ) as opened_index:
        for job in (accuracy, speed):
            if job.__name__ in sys.argv:
                job(opened_index)

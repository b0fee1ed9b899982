"""identify on five species that it has not seen. Give: accuracy, tuning or speed.

After accuracy, a folder from unireid_ablation.py adds the figures with UniReID as one more cue.
"""

import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import IDENTITIES, machine
from identities import Split, reported, tuning

from skyfauna.events import QUIET
from skyfauna.identify.adaptation import adapted
from skyfauna.identify.comparison import Comparison
from skyfauna.identify.embedding import Dino
from skyfauna.identify.index import Profiles
from skyfauna.identify.keypoints import Keypoints
from skyfauna.identify.probabilities import Weights
from skyfauna.identify.profile import Profile, profile_of
from skyfauna.identify.queries import unireid_for
from skyfauna.settings import IdentifySettings

NEW_SHARE = 1 / 3


def profiles(split: Split, unireid: Path | None = None) -> list[list[Profile]]:
    settings = IdentifySettings(species=split.gallery.species, unireid=unireid)
    with closing(Profiles("auto", unireid_for(split.gallery, settings, QUIET), QUIET)) as kept:
        herds = split.gallery, split.queries
        return [[kept.of(split.read(file)) for file in herd.files] for herd in herds]


def closed_set(name: str, split: Split, unireid: Path | None = None) -> list[float]:
    """Top-1 with the usual cues, and then with any UniReID too."""
    (known, asked), (who, names) = profiles(split, unireid), pd.factorize(split.gallery.names)
    truth, comparison = pd.Index(names).get_indexer(split.queries.names), Comparison(known, who, {})
    trials = comparison.trials(QUIET)
    comparison.use(np.arange(len(known)))
    found = [comparison.evidence(one).cues for one in asked]
    alone = pd.DataFrame([cues.idxmax() for cues in found]).eq(truth, axis=0).mean()
    print(f"{name}, {len(asked)} queries. Each cue alone:", alone.round(3).to_dict())
    usual, firsts = alone.index.drop("unireid", errors="ignore"), []
    for used in (usual, alone.index)[: 1 + bool(unireid)]:
        weights = Weights.learnt(trials, [*used])
        hits = truth == np.array([weights.chances(cues).nlargest(5).index for cues in found]).T
        print(
            f"  top-1 {hits[0].mean():.3f}, top-5 {hits.any(0).mean():.3f}, {weights}", flush=True
        )
        firsts.append(hits[0].mean())
    return firsts


def open_set(name: str, split: Split) -> None:
    """Every third individual is taken out of the gallery."""
    known, asked = profiles(split)
    kept = np.flatnonzero(np.unique(split.gallery.names, return_inverse=True)[1] % 3)
    who, names = pd.factorize(split.gallery.names[kept])
    truth = pd.Index(names).get_indexer(split.queries.names)
    comparison, weights = adapted([known[n] for n in kept], who, None, QUIET)
    found = [comparison.evidence(one).cues for one in asked]
    chances = pd.DataFrame([weights.chances(cues) for cues in found])
    new, gone = np.array([weights.new(cues, NEW_SHARE) for cues in found]), truth < 0
    score, right = (1 - new) * chances.max(axis=1), chances.idxmax(axis=1) == truth
    print(
        f"{name}: called new: {(new[gone] > 0.5).mean():.2f} of the new, "
        f"{(new[~gone] > 0.5).mean():.2f} of the known; named {(score > 0.5).mean():.2f}, "
        f"rightly {right[score > 0.5].mean():.2f}; mean first score {score.mean():.2f}, "
        f"right {right.mean():.2f}",
        flush=True,
    )


def accuracy(unireid: Path | None) -> None:
    firsts = [closed_set(name, reported(name), unireid and unireid / name) for name in IDENTITIES]
    print("mean top-1:", np.mean(firsts, 0).round(3))
    for name in IDENTITIES:
        open_set(name, reported(name))


def speed(size: int = 10_000) -> None:
    """The zebra gallery, hidden among jittered copies of the features of the other sets."""
    rng, zebras = np.random.default_rng(0), reported("zebra")
    known, (who, _) = profiles(zebras)[0], pd.factorize(zebras.gallery.names)
    stock = [one for name in [*IDENTITIES][1:] for part in profiles(reported(name)) for one in part]
    others = np.arange(size - len(known))
    for one in (stock[n % len(stock)] for n in others):
        points = [
            Keypoints(
                own.frames,
                own.descriptors ^ rng.integers(8, size=own.descriptors.shape, dtype="u1"),
            )
            for own in one.keypoints
        ]
        look = one.vectors["look"] + rng.normal(0, 0.05, one.vectors["look"].shape).astype("f")
        known.append(replace(one, keypoints=points, vectors=one.vectors | {"look": look}))
    everyone = np.r_[who, who.max() + 1 + others // 3]
    with tempfile.TemporaryDirectory() as folder:
        for run in "first", "later":
            start = time.process_time()
            comparison, weights = adapted(known, everyone, Path(folder), QUIET)
            print(f"{size:,} pictures, {run} run: ready in {time.process_time() - start:.0f} s")
    dino, seconds, right = Dino("auto", QUIET), [], []
    for file, truth in zip(zebras.queries.files[::5], who[::5], strict=True):
        start = time.process_time()
        cues = comparison.evidence(profile_of(zebras.read(file), dino)).cues
        right.append(weights.chances(cues).idxmax() == truth)
        seconds.append(time.process_time() - start)
    print(f"a query: median {np.median(seconds):.2f} s of {len(right)}, top-1 {np.mean(right):.2f}")


if __name__ == "__main__":
    print(machine())
    if sys.argv[1] == "accuracy":
        accuracy(Path(sys.argv[2]) if sys.argv[2:] else None)
    elif sys.argv[1] == "tuning":
        for set_name, tuned in tuning().items():
            closed_set(set_name, tuned)
    else:
        speed()

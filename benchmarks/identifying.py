"""identify on five species that it has not seen. Give: accuracy, tuning, strangers or speed.

After accuracy, a folder from unireid_ablation.py adds the figures with UniReID as one more cue.
"""

import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import IDENTITIES, machine
from identities import Split, reported, tuning

from skyfauna.events import QUIET
from skyfauna.geometry import Array
from skyfauna.identify.adaptation import adapted
from skyfauna.identify.comparison import Comparison
from skyfauna.identify.embedding import Dino
from skyfauna.identify.index import Profiles
from skyfauna.identify.keypoints import Keypoints
from skyfauna.identify.probabilities import Weights
from skyfauna.identify.profile import Profile, profile_of
from skyfauna.identify.queries import unireid_for
from skyfauna.settings import IdentifySettings

CATALOGUES = {1: 1, 2: 2, 5: 1, 20: 1}  # individuals, and how many catalogues of each kind per set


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


def answers(known: list[Profile], names: Array, asked: list[Profile], truth: Array) -> pd.DataFrame:
    """One row per query, under the default settings."""
    who, individuals = pd.factorize(names)
    comparison, weights = adapted(known, who, None, QUIET)
    made = [weights.decision(comparison.evidence(one), IdentifySettings.new_share) for one in asked]
    rows = pd.DataFrame({"known": np.isin(truth, names), "new": [one.is_new for one in made]})
    return rows.assign(
        named=[one.is_named for one in made],
        score=[one.scores.iloc[0] for one in made],
        right=individuals[[one.scores.index[0] for one in made]] == truth,
    )


def shares(rows: pd.DataFrame) -> pd.Series:
    known, strangers = rows[rows["known"]], rows[~rows["known"]]
    counts = {"strangers": len(strangers), "known": len(known)}
    figures = {
        "stranger named": strangers["named"],
        "stranger new": strangers["new"],
        "known named": known["named"] & known["right"],
        "known misnamed": known["named"] & ~known["right"],
        "known new": known["new"],
        "first score": rows["score"],
        "first right": rows["right"],
    }
    return pd.Series(counts | {name: round(100 * one.mean(), 1) for name, one in figures.items()})


def open_set(name: str, split: Split) -> None:
    """Every third individual is taken out of the gallery."""
    (known, asked), names = profiles(split), split.gallery.names
    kept = np.flatnonzero(np.unique(names, return_inverse=True)[1] % 3)
    rows = answers([known[n] for n in kept], names[kept], asked, split.queries.names)
    print(name, shares(rows).to_dict(), flush=True)


def strangers() -> None:
    """Small catalogues from the tuning sets, each with up to 6 known and 6 new queries."""
    rng, tables = np.random.default_rng(1), []
    for name, split in tuning().items():
        (known, asked), names, truth = profiles(split), split.gallery.names, split.queries.names
        everyone = np.unique(truth)
        for size, each in product(CATALOGUES, (1, 3)):
            for _ in range(CATALOGUES[size]):
                some = rng.choice(everyone, min(size, len(everyone) - 2), replace=False)
                rows = np.concatenate([np.flatnonzero(names == who)[:each] for who in some])
                order = rng.permutation(len(truth))
                inside = np.isin(truth[order], some)
                picked = np.r_[order[inside][:6], order[~inside][:6]]
                gallery, queries = [known[n] for n in rows], [asked[n] for n in picked]
                found = answers(gallery, names[rows], queries, truth[picked])
                tables.append(found.assign(set=name, individuals=size, pictures=each))
    table = pd.concat(tables, ignore_index=True)
    for columns in ["individuals", "pictures"], ["set"]:
        print(table.groupby(columns).apply(shares).to_string())
    print(shares(table).to_dict())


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
    elif sys.argv[1] == "strangers":
        strangers()
    else:
        speed()

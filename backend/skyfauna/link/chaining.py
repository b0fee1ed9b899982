"""Linking one occasion: photo to photo along each pass, and then pass to pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.sparse.linalg import spsolve

from skyfauna.geometry import Array
from skyfauna.link.association import Likeness, Look, associate

_OTHER_LABEL_LOG_ODDS = -4.5
_SHIFTS_PULL = 0.05  # towards no shift: just enough to pin the frame
_LONGEST_UNKNOWN_PASS = 8  # photos

Link = tuple[int, int, float]
"""An earlier sighting, a later one, and the probability that they are one animal."""


@dataclass(frozen=True)
class Sightings:
    xy_m: Array
    photo: Array
    """Rows of the photos table, which is in order of time."""
    label: Array


def passes_of(photos: pd.DataFrame) -> Array:
    """A pass is a run of photos on one line, or a short run of photos on none."""
    line = photos["line"].fillna(-1).to_numpy(int)
    run = np.cumsum(np.diff(line, prepend=-2) != 0)
    place = np.arange(len(run)) - np.searchsorted(run, run)
    return np.cumsum((place == 0) | ((line < 0) & (place % _LONGEST_UNKNOWN_PASS == 0))) - 1


def chain(
    sightings: Sightings,
    photos: pd.DataFrame,
    speed_m_s: float,
    appearance: Callable[[Array, Array], Likeness | None],
) -> list[Link]:
    """`photos` has `seconds`, `line`, `error_m` and `covered`.

    A track is an animal's sightings within one pass, known by its first. `appearance` is given
    each sighting's track and pass, and returns a likeness of tracks.
    """

    def same_label(old: Array, new: Array) -> Array:
        return _OTHER_LABEL_LOG_ODDS * (sightings.label[old] != sightings.label[new])

    passes = passes_of(photos)
    track = np.arange(len(sightings.photo))
    last, looks = track.copy(), []
    links: list[Link] = []
    for rows in pd.Series(track).groupby(passes[sightings.photo]).indices.values():
        own = photos[passes == passes[sightings.photo[rows[0]]]]
        look = _along_pass(sightings, rows, own, speed_m_s, same_label, (track, last, links))
        looks.append(look)

    alike = appearance(track, passes[sightings.photo]) if len(looks) > 1 else None

    def likeness(old: Array, new: Array) -> Array:
        return same_label(old, new) + (alike(old, new) if alike else 0)

    # Each animal waits in the look that saw it last, since that is when its place was known.
    for number, new in enumerate(looks):
        for earlier in reversed(range(number)):
            for match in associate(looks[earlier], new, speed_m_s, likeness):
                links += zip(last[match.old], match.new, match.probability, strict=True)
                looks[earlier] = looks[earlier][~np.isin(looks[earlier].ids, match.old)]
                new = new[~np.isin(new.ids, match.new)]
    return links


def _along_pass(
    sightings: Sightings,
    rows: Array,
    photos: pd.DataFrame,
    speed_m_s: float,
    likeness: Likeness,
    results: tuple[Array, Array, list[Link]],
) -> Look:
    """Fill in each sighting's track, each track's last sighting, and the links between them."""
    track, last, links = results
    seconds, errors = photos["seconds"].to_dict(), photos["error_m"].to_dict()
    covers = photos["covered"].dropna()
    shapely.prepare(covers.to_numpy())
    # `xy_m` follows each animal in the frame of the latest photo.
    known = Look(np.empty(0, int), np.empty((0, 2)), np.empty(0), 0, np.empty(0))
    for photo, here in pd.Series(rows).groupby(sightings.photo[rows]):
        ids = here.to_numpy()
        times = np.full(len(ids), seconds[photo])
        new = Look(
            ids, sightings.xy_m[ids], times, errors[photo], covers.loc[photo:photo].to_numpy()
        )
        old = replace(known, covered=covers.loc[: photo - 1].to_numpy())
        xy_m, stays = known.xy_m.copy(), np.ones(len(known.ids), bool)
        for match in associate(old, new, speed_m_s, likeness):
            links += zip(last[match.old], match.new, match.probability, strict=True)
            track[match.new], last[match.old] = match.old, match.new
            stays &= ~np.isin(known.ids, match.old)
            if len(match.new) and len(new.covered):
                missed = shapely.contains_xy(new.covered[0], *(known.xy_m + match.shift_m).T)
                xy_m[missed] = known.xy_m[missed] + match.shift_m
        known = Look(
            np.concatenate([known.ids[stays], track[ids]]),
            np.vstack([xy_m[stays], new.xy_m]),
            np.concatenate([known.seconds[stays], times]),
            new.error_m,
            new.covered,
        )
    tracks, of_track = np.unique(track[rows], return_inverse=True)
    times = np.bincount(of_track, [seconds[photo] for photo in sightings.photo[rows]])
    xy_m = _in_one_frame(sightings.xy_m[rows], of_track, sightings.photo[rows] - photos.index[0])
    error_m = float(photos["error_m"].median())
    return Look(tracks, xy_m, times / np.bincount(of_track), error_m, covers.to_numpy())


def _in_one_frame(xy_m: Array, track: Array, photo: Array) -> Array:
    """Each track's place once each photo's own shift is taken out, which keeps a herd's shape."""
    rows, ones = np.arange(len(track)), np.ones(len(track))
    design = sparse.hstack([sparse.coo_array((ones, (rows, of))) for of in (track, photo)])
    pull = np.repeat([0, _SHIFTS_PULL], [track.max() + 1, photo.max() + 1])
    normal = (design.T @ design + sparse.diags_array(pull)).tocsc()
    return spsolve(normal, design.T @ xy_m)[: track.max() + 1]

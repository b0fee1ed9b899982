"""Linking one occasion: photo to photo along each pass, and then pass to pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shapely

from skyfauna.geometry import Array
from skyfauna.link.association import Likeness, Look, associate

_OTHER_LABEL_LOG_ODDS = -4.5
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
    seconds, errors, covers = (photos[name].to_dict() for name in ("seconds", "error_m", "covered"))
    # `xy_m` follows each animal in the frame of the latest photo.
    known = Look(np.empty(0, int), np.empty((0, 2)), np.empty(0), 0, None)
    for photo, here in pd.Series(rows).groupby(sightings.photo[rows]):
        ids = here.to_numpy()
        times = np.full(len(ids), seconds[photo])
        new = Look(ids, sightings.xy_m[ids], times, errors[photo], covers[photo])
        old = replace(known, covered=covers.get(photo - 1, known.covered))
        xy_m, stays = known.xy_m.copy(), np.ones(len(known.ids), bool)
        for match in associate(old, new, speed_m_s, likeness):
            links += zip(last[match.old], match.new, match.probability, strict=True)
            track[match.new], last[match.old] = match.old, match.new
            stays &= ~np.isin(known.ids, match.old)
            if len(match.new) and new.covered is not None:
                missed = shapely.contains_xy(new.covered, *(known.xy_m + match.shift_m).T)
                xy_m[missed] = known.xy_m[missed] + match.shift_m
        known = Look(
            np.concatenate([known.ids[stays], track[ids]]),
            np.vstack([xy_m[stays], new.xy_m]),
            np.concatenate([known.seconds[stays], times]),
            new.error_m,
            new.covered,
        )
    # Across passes, the mean of a track's sightings averages out its photos' errors.
    table = pd.DataFrame(sightings.xy_m[rows]).assign(
        seconds=[seconds[p] for p in sightings.photo[rows]]
    )
    means = table.groupby(track[rows]).mean()
    covered = (
        shapely.union_all(photos["covered"].to_numpy()) if photos["covered"].notna().any() else None
    )
    shapely.prepare(covered)
    return Look(
        means.index.to_numpy(),
        means[[0, 1]].to_numpy(),
        means["seconds"].to_numpy(),
        float(photos["error_m"].median()),
        covered,
    )

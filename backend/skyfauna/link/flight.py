"""One occasion as arrays: its photos in order of time, and the sightings in them."""

from dataclasses import dataclass

import numpy as np
import shapely

from skyfauna.geometry import Array

_OTHER_LABEL_LOG_ODDS = -4.5, -15  # if the detector's labels differ, and if a person's do; guesses
_SIZE_ERROR = 0.22  # standard deviation of the log ratio of two boxes on one animal; a guess
_MOST_SIZE_LOG_ODDS = 2.0  # that size can give, either way; a guess
_UNKNOWN_PHOTO_M2 = 2500  # a drone's photo from about 50 m; a guess
_TURN_DEG = 50  # a sharper turn starts a new pass; a guess


@dataclass(frozen=True)
class Flight:
    seconds: Array
    error_m: Array
    covered: Array
    """Each photo's ground: a polygon, or None where it is unknown."""
    passes: Array
    """The fields above are per photo. Those below are per sighting, in order of photo."""
    photo: Array
    xy_m: Array
    label: Array
    """Three codes each: its label, the detector's, and a person's correction. -1 is none."""
    speed_m_s: Array
    length_m: Array
    score: Array
    """NaN for a person's mark."""
    sure: Array
    """Whether it is known to be an animal: a mark, or a box that a person accepted."""
    rejected: Array
    """The scores of the lone false boxes that a person rejected. Those are not sightings."""

    def photographed_m2(self) -> float:
        """The sum of the photos' areas."""
        return float(np.nan_to_num(shapely.area(self.covered), nan=_UNKNOWN_PHOTO_M2).clip(1).sum())

    def kinds(self) -> "Kinds":
        lengths = np.log(np.where(self.length_m > 0, self.length_m, np.nan))
        known = lengths[np.isfinite(lengths)]
        spread = max(np.sqrt(2 * known.var()) if len(known) else 0, _SIZE_ERROR)
        return Kinds(self.label, lengths, spread)


@dataclass(frozen=True)
class Kinds:
    """Label and size as evidence."""

    label: Array
    log_length: Array
    spread: float
    """The standard deviation of the log ratio of two animals' lengths."""

    def __call__(self, old: Array, new: Array) -> Array:
        size = np.zeros(len(old))
        if not np.isnan(self.log_length).all():
            gap = (self.log_length[old] - self.log_length[new]) ** 2 / 2
            size = np.log(self.spread / _SIZE_ERROR) - gap * (_SIZE_ERROR**-2 - self.spread**-2)
            size = np.nan_to_num(size).clip(-_MOST_SIZE_LOG_ODDS, _MOST_SIZE_LOG_ODDS)
        if self.label[:, 0].max() < 1:
            return size
        a, b = self.label[old], self.label[new]
        differ = (a != b) & (a >= 0) & (b >= 0)
        # Correcting one sighting's label does not part it from those that nobody has corrected.
        return size + differ[..., 0] * (differ[..., 1:] @ _OTHER_LABEL_LOG_ODDS)


def passes_of(line: Array, covered: Array) -> Array:
    """A pass is a run of photos on one line or, where `line` is -1, on one heading."""
    centres = shapely.bounds(shapely.centroid(covered))[:, :2] @ (1, 1j)
    steps = np.diff(centres, prepend=centres[:1])
    turns = np.abs(np.angle(steps * np.roll(steps, 1).conj(), deg=True)) > _TURN_DEG
    moves = np.abs(steps) > 0.05 * np.sqrt(shapely.area(covered))
    starts = np.diff(line, prepend=-2) != 0
    return np.cumsum(starts | ((line < 0) & turns & moves & np.roll(moves, 1))) - 1

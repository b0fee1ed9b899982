"""The detector's misses and false boxes, learnt from the survey's repeats, scores and verdicts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from skyfauna.geometry import Array
from skyfauna.link.flight import Flight

# The priors are guesses, each worth only a few sightings.
_USUALLY_MISSED = 0.2  # share of the animals in a photo
_PRIOR_CHANCES = 20  # what that is worth, in chances to see an animal
_USUALLY_FALSE = 0.05  # share of the boxes
_USUALLY_STRAY = 0.15  # share of the boxes that are animals away from any group
_PRIOR_BOXES = 5  # what those two are worth, in boxes
_MISSED_AT_FIRST = 0.45  # the fit starts here, as it converges more surely from above
_SLOPE = -1.0  # see `Rates.slope`; -1 is right for scores that are probabilities
_SLOPE_SD = 1.0  # its standard deviation


@dataclass(frozen=True)
class Rates:
    missed: float
    """The chance that a photo misses an animal that is in it."""
    false_per_m2: float
    """False boxes that no other photo repeats, scaled to give the odds at a score of 0.5."""
    strays_per_m2: float
    """Sightings of animals that are away from any group."""
    slope: float = _SLOPE
    """How the log odds of being false change with the log odds of the score."""

    @classmethod
    def at_first(cls, flight: Flight, around: Array) -> "Rates":
        per_m2 = len(flight.photo) / flight.photographed_m2()
        tilt = np.exp(_SLOPE * _log_odds(flight.score)).mean()
        strays = ((around == 0).sum() + _PRIOR_BOXES * _USUALLY_STRAY) / (
            len(around) + _PRIOR_BOXES
        )
        return cls(
            _MISSED_AT_FIRST, _USUALLY_FALSE * per_m2 / tilt, max(strays, _USUALLY_STRAY) * per_m2
        )

    def false_odds(self, flight: Flight, around: Array) -> Array:
        """Of each sighting, against an animal. `around` is the other sightings near it, per m²."""
        tilt = np.exp(self.slope * _log_odds(flight.score))
        odds = self.false_per_m2 * tilt / (around + self.strays_per_m2)
        return np.where(flight.sure, 0, odds)

    def with_missed(self, chances: float, repeats: float) -> "Rates":
        """Other photos had `chances` to show a sighting's animal, and `repeats` did."""
        missed = max(chances - repeats, 0) + _PRIOR_CHANCES * _USUALLY_MISSED
        return replace(self, missed=float(np.clip(missed / (chances + _PRIOR_CHANCES), 0.03, 0.8)))

    def with_false(self, flight: Flight, around: Array, false: Array, tested: Array) -> "Rates":
        """By expectation-maximisation. `false` is each sighting's chance under these rates.

        Only boxes that other photos could contradict tell anything, beside a person's rejections.
        """
        every, rejected, rates = _log_odds(flight.score), _log_odds(flight.rejected), self
        area_m2 = flight.photographed_m2() * (tested.sum() + _PRIOR_BOXES) / len(every)
        whole_m2 = flight.photographed_m2() * (1 + _PRIOR_BOXES / len(every))
        evidence = false / (1 - false).clip(1e-9) / self.false_odds(flight, around).clip(1e-30)
        for _ in range(12):
            odds = evidence * rates.false_odds(flight, around)
            false, real = tested * odds / (1 + odds), 1 / (1 + odds)
            strays = real @ (rates.strays_per_m2 / (around + rates.strays_per_m2))
            count = false.sum() + len(rejected) * tested.mean()
            # One step of Newton's method for the slope.
            tilt = np.exp(rates.slope * every) / (1 + odds)
            mean = np.average(every, weights=tilt)
            spread = np.average((every - mean) ** 2, weights=tilt)
            pull = false @ (every - mean) + (rejected - mean).sum()
            change = (pull + (_SLOPE - rates.slope) / _SLOPE_SD**2) / (
                (false.sum() + len(rejected)) * spread + _SLOPE_SD**-2
            )
            slope = float(np.clip(rates.slope + np.clip(change, -0.5, 0.5), -6, 0))
            count /= (tilt := np.average(np.exp(slope * every), weights=1 / (1 + odds)))
            count += _PRIOR_BOXES * _USUALLY_FALSE / tilt
            strays += _PRIOR_BOXES * _USUALLY_STRAY
            rates = Rates(rates.missed, count / area_m2, strays / whole_m2, slope)
        return rates


def _log_odds(score: Array) -> Array:
    return logit(np.nan_to_num(score, nan=1).clip(0.02, 0.98))

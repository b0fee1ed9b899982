"""From the cues to the chance of each individual, or of a new one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skyfauna.geometry import Array
from skyfauna.identify.comparison import KEYPOINTS, TEXTURES

# From `benchmarks/identifying.py tuning`.
_WEIGHT, _SPREAD = 0.7, 0.3  # the prior of a cue's weight, in log odds per standard deviation
_NOISE = 1.0  # standard deviations, below which a local match says little
_CLEAR, _STEEPNESS = 0.75, 4.0  # the lead that a stranger seldom gets, and log odds per unit of it
_RIVALS = 3
_FAINT = {KEYPOINTS: 1.0, TEXTURES: 1e-3}  # a fit that is as good as none, in each one's own units


def _standard(cues: pd.DataFrame) -> Array:
    z = (cues - cues.mean()) / cues.std(ddof=0).clip(1e-6)
    return np.where(cues.columns.isin(KEYPOINTS + TEXTURES), np.logaddexp(0, z - _NOISE), z)


@dataclass(frozen=True)
class Weights:
    """What a gallery's own pictures show about its species."""

    of_cue: dict[str, float]
    decisive: float
    """How often a known animal gives a clear match."""

    @classmethod
    def learnt(cls, trials: Sequence[tuple[pd.DataFrame, int]], names: Sequence[str]) -> "Weights":
        """Logistic regression, drawn towards a prior that favours the cues that are right alone."""
        listed = [(cues[list(names)], who) for cues, who in trials if who in cues.index]
        rows = [(_standard(cues), cues.index.get_loc(who)) for cues, who in listed]
        right = sum(((z.argmax(0) == who) for z, who in rows), np.ones(len(names)))
        prior = _WEIGHT * (right / right.max()) ** 2

        def loss(weights: Array) -> float:
            fit = sum(log_softmax(z @ weights)[who] for z, who in rows)
            return ((weights - prior) ** 2).sum() / (2 * _SPREAD**2) - fit

        best = minimize(loss, prior, bounds=[(0, None)] * len(names)).x
        alone = cls(dict(zip(names, best.round(3).tolist(), strict=True)), 0)
        clear = sum(
            alone.lead(cues) > _CLEAR and alone.chances(cues).idxmax() == who
            for cues, who in listed
        )
        return cls(alone.of_cue, float(clear + 2) / (len(trials) + 4))

    def chances(self, cues: pd.DataFrame) -> pd.Series:
        """Of each individual, if it is one of them."""
        support = _standard(cues[[*self.of_cue]]) @ [*self.of_cue.values()]
        return pd.Series(softmax(support), cues.index)

    def _fit(self, cues: pd.DataFrame, kind: tuple[str, str]) -> tuple[pd.Series, float]:
        """Each individual's, and the usual one of the runners-up."""
        weights = np.array([self.of_cue[cue] for cue in kind]) + 0.01
        fit = cues[list(kind)] @ (weights / weights.sum())
        rivals = fit.nlargest(1 + _RIVALS).iloc[1:]
        return fit, float(rivals.mean()) if len(rivals) else _FAINT[kind]

    def lead(self, cues: pd.DataFrame) -> float:
        """The log of the best fit over its rivals', as the mean for keypoints and textures."""
        fits = ((*self._fit(cues, kind), faint) for kind, faint in _FAINT.items())
        return float(np.mean([np.log((f.max() + c) / (rivals + c)) for f, rivals, c in fits]))

    def new(self, cues: pd.DataFrame, new_share: float) -> float:
        """No clear match speaks for a new animal only as far as clear matches are expected."""
        known = 1 - self.decisive + self.decisive * np.exp(_STEEPNESS * (self.lead(cues) - _CLEAR))
        return float(new_share / (new_share + (1 - new_share) * known))

    def supports(self, cues: pd.DataFrame, individual: int) -> bool:
        """Among a handful, one is likeliest whatever the query shows. It must also fit."""
        fit, rivals = self._fit(cues, KEYPOINTS)
        return bool(len(fit) > _RIVALS + 1 or fit[individual] > 2 * rivals + 1)

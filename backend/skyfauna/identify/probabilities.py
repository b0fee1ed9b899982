"""From the cues to the probability of each individual, or of a new one, and to an answer.

A known animal either gives a clear match, or looks no better than a stranger would. Only a clear
match earns a name. The lack of one means a new animal only if the gallery's own pictures show that
known animals nearly always give one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from skyfauna.geometry import Array
from skyfauna.identify.comparison import KEYPOINTS, TEXTURES, Evidence

# From `identifying.py tuning`.
_WEIGHT = 0.7  # prior mean of a cue's weight, in log odds per standard deviation
_SPREAD = 0.3  # prior standard deviation of that weight
_NOISE = 1.0  # standard deviations, below which a local match says little
# Fitted on small catalogues of the tuning pictures, as in `identifying.py strangers`.
_PER_KEYPOINT_LEAD = 1.6  # strength per log ratio of the keypoint score to its rivals'
_PER_TEXTURE_LEAD = 0.9  # strength per log ratio of the texture score to its rivals'
_PER_SIMILARITY = 8.0  # strength per unit of the coarse texture's cosine similarity
_CLEAR = 6.6  # the strength of a clear match, which about 1% of strangers reach
_STEEPNESS = 4.0  # log likelihood ratio per unit of strength beyond that
_FEW = 1  # individuals. Among n of them, z-scores are shrunk by n / (n + _FEW)
# Guesses.
_RIVALS = 3  # runners-up whose mean score stands for a stranger's
_FAINT = {KEYPOINTS: 0.5, TEXTURES: 0.005}  # a score that is as good as none, in each one's units
_PRIOR_INDIVIDUALS = 4  # the weight of the prior that half of all matches are clear
_SURE = 2 / 3  # the least probability for an answer other than unsure


def _standard(cues: pd.DataFrame) -> Array:
    """Each cue's z-scores over the individuals. Low ones of the local cues are all alike."""
    z = (cues - cues.mean()) / cues.std(ddof=0).clip(1e-6)
    return np.where(cues.columns.isin(KEYPOINTS + TEXTURES), np.logaddexp(0, z - _NOISE), z)


@dataclass(frozen=True)
class Decision:
    scores: pd.Series
    """Each individual's probability, the highest first. With `new`, they add up to 1."""
    new: float
    is_new: bool
    is_named: bool
    """Whether the answer is the first individual. With neither, the answer is unsure."""


@dataclass(frozen=True)
class Weights:
    """What cross-validation on a gallery's own pictures shows about its species."""

    of_cue: dict[str, float]
    clear_share: float
    """How often a known animal gives a clear match."""

    @classmethod
    def learnt(cls, trials: Sequence[tuple[Evidence, int]], names: Sequence[str]) -> "Weights":
        """Logistic regression, with a prior that favours the cues that are right on their own."""
        listed = [(one.cues[list(names)], who) for one, who in trials if who in one.cues.index]
        rows = [(_standard(cues), cues.index.get_loc(who)) for cues, who in listed]
        right = sum(((z.argmax(0) == who) for z, who in rows), np.ones(len(names)))
        prior = _WEIGHT * (right / right.max()) ** 2

        def loss(weights: Array) -> float:
            fit = sum(log_softmax(z @ weights)[who] for z, who in rows)
            return ((weights - prior) ** 2).sum() / (2 * _SPREAD**2) - fit

        best = minimize(loss, prior, bounds=[(0, None)] * len(names)).x
        fitted = cls(dict(zip(names, best.round(3).tolist(), strict=True)), 0)
        clear = [
            who in one.cues.index and fitted.strength(one, who) > _CLEAR for one, who in trials
        ]
        # One individual's two trials are not independent, so they count as one.
        each = pd.Series(clear, [who for _, who in trials], float).groupby(level=0).mean()
        share = (each.sum() + _PRIOR_INDIVIDUALS / 2) / (len(each) + _PRIOR_INDIVIDUALS)
        return cls(fitted.of_cue, float(share))

    def chances(self, cues: pd.DataFrame) -> pd.Series:
        """Each individual's probability from its rank alone, given that the query is known."""
        support = _standard(cues[[*self.of_cue]]) @ [*self.of_cue.values()]
        return pd.Series(softmax(support * len(cues) / (len(cues) + _FEW)), cues.index)

    def _lead(self, cues: pd.DataFrame, individual: int, kind: tuple[str, str]) -> float:
        """The log ratio of an individual's score to its best rivals', for one kind of cue."""
        weights = np.array([self.of_cue[cue] for cue in kind]) + 0.01
        scores = cues[list(kind)] @ (weights / weights.sum()) + _FAINT[kind]
        return float(np.log(scores[individual] / scores.drop(individual).nlargest(_RIVALS).mean()))

    def strength(self, evidence: Evidence, individual: int) -> float:
        """How good a match is, on one scale for any species and any size of gallery."""
        cues = evidence.cues
        # Texture is scored against the third best individual, so it has no lead among fewer.
        texture = self._lead(cues, individual, TEXTURES) if len(cues) > _RIVALS else 0
        if evidence.mirrored is not None:
            cues = pd.concat([cues, evidence.mirrored.set_axis([-1])])
        return float(
            _PER_KEYPOINT_LEAD * self._lead(cues, individual, KEYPOINTS)
            + _PER_TEXTURE_LEAD * texture
            + _PER_SIMILARITY * evidence.similarity[individual]
        )

    def decision(self, evidence: Evidence, new_share: float) -> Decision:
        """Bayes' rule over a clear match, a known animal without one, and a new animal."""
        chances = self.chances(evidence.cues).sort_values(ascending=False, kind="stable")
        strength = self.strength(evidence, chances.index[0])
        scores = (1 - new_share) * (1 - self.clear_share) * chances
        clear = self.clear_share * np.exp(_STEEPNESS * (strength - _CLEAR))
        scores.iloc[0] += (1 - new_share) * clear
        total = scores.sum() + new_share
        scores, new = scores / total, float(new_share / total)
        return Decision(scores, new, new > _SURE, strength > _CLEAR and scores.iloc[0] > _SURE)

"""From the evidence for each picture to the chance of each individual, or of a new one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from skyfauna.events import Reporter, track
from skyfauna.geometry import Array
from skyfauna.identify.gallery import Features, Gallery

_PROBES, _PREFERENCE, _DECISIVE = 48, 4.0, 0.3
_RIVALS = 3


@dataclass(frozen=True)
class Weights:
    """Fitted by benchmarks/identifying.py."""

    pattern: float = 4.9
    look: float = 0.6
    steepness: float = 4.0
    lead: float = 0.85
    """The log of the best fit over its rivals', beyond which a stranger seldom gets."""


@dataclass(frozen=True)
class Cues:
    """For each individual."""

    fit: Array
    rivals: float
    """The usual fit of the runners-up."""
    look: Array
    """In standard deviations."""
    picture: Array
    """The one that is most like the query."""
    decisive: float
    """How often the gallery's own pictures clearly match their individual."""

    def supports(self, individual: int) -> bool:
        """Among a handful, one is likeliest whatever the query shows. It must also fit."""
        return bool(len(self.fit) > _RIVALS + 1 or self.fit[individual] > 2 * self.rivals + 1)

    def chances(self, new_share: float, weights: Weights = Weights()) -> tuple[Array, float]:
        """Of each individual if it is one of them, and of a new one.

        No clear match speaks for a new animal only as far as clear matches are to be expected.
        """
        support = (
            weights.pattern * np.log1p(self.fit / (self.rivals + 1)) + weights.look * self.look
        )
        lead = np.log((self.fit.max() + 1) / (self.rivals + 1))
        known = (
            1 - self.decisive + self.decisive * np.exp(weights.steepness * (lead - weights.lead))
        )
        return softmax(support), float(new_share / (new_share + (1 - new_share) * known))


class Identifier:
    """It tries the gallery's pictures against each other, to learn which scale of keypoints suits
    the species and how far a match can be relied on. Queries teach it nothing."""

    def __init__(self, features: Sequence[Features], names: Array, reporter: Reporter) -> None:
        self._who, self.individuals = pd.factorize(names)
        self._gallery = Gallery(features, self._who)
        twice = np.flatnonzero(np.bincount(self._who)[self._who] > 1)
        probes = (
            twice[:: -(-len(twice) // _PROBES) or 1] if len(self.individuals) > 1 else twice[:0]
        )
        fits = np.zeros((2, len(probes), 2))
        for n, row in track(enumerate(probes), len(probes), "Adapting to the gallery", reporter):
            found = self._gallery.evidence(features[row], without=row)[:2]
            own = self._who == self._who[row]
            fits[:, n] = found[:, own].max(1), found[:, ~own].max(1)
        merit = (np.log((fits[0] + 1) / (fits[1] + 1)) + (fits[0] > fits[1])).sum(0)
        self._scales = expit(_PREFERENCE * (merit - merit[::-1]) / max(len(probes), _PROBES / 4))
        own, others = fits @ self._scales
        self._decisive = ((np.log((own + 1) / (others + 1)) > _DECISIVE).sum() + 2) / (len(own) + 4)

    def cues(self, query: Features) -> Cues:
        evidence = self._gallery.evidence(query)
        pictures = pd.DataFrame({"fit": self._scales @ evidence[:2], "look": evidence[2]})
        groups = pictures.assign(both=pictures["fit"] + pictures["look"]).groupby(self._who)
        fit = groups["fit"].max().to_numpy()
        look = (groups["look"].max() + groups["look"].mean()).to_numpy()
        rivals = np.sort(fit)[::-1][1 : 1 + _RIVALS]
        return Cues(
            fit,
            float(rivals.mean()) if len(rivals) else 1.0,
            (look - look.mean()) / max(look.std(), 1e-6),
            groups["both"].idxmax().to_numpy(),
            self._decisive,
        )

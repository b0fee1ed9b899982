"""A gallery's pictures, indexed, and each cue's evidence that a query shows each individual."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skyfauna.events import Reporter, track
from skyfauna.geometry import Array
from skyfauna.identify.embedding import Metric
from skyfauna.identify.heading import Heading
from skyfauna.identify.patterns import Patterns
from skyfauna.identify.profile import Profile
from skyfauna.identify.texture import GRAINS, Textures

KEYPOINTS, TEXTURES = ("patches", "stripes"), ("coarse", "fine")
# Pictures: the most that are all compared; beyond that, the short lists' lengths, and the most of
# one individual on each. They are guesses, for about a second a query.
_LARGE, _BY_VOTES, _BY_LOOK, _EACH = 340, 50, 50, 5
_TRIALS = 32  # queries in each of two rounds; a guess


@dataclass(frozen=True)
class Evidence:
    cues: pd.DataFrame
    """A row for each individual that was compared, by its number, and a column a cue."""
    picture: pd.Series
    """Each one's picture that is most like the query."""


class Comparison:
    def __init__(self, gallery: Sequence[Profile], who: Array, cells: dict[str, Array]) -> None:
        """`cells` are those of an earlier comparison with this gallery, or none."""
        self._gallery, self._who = gallery, who
        self._patterns = {
            cue: Patterns([one.keypoints[n] for one in gallery], cells.get(cue))
            for n, cue in enumerate(KEYPOINTS)
        }
        self._heading = Heading(gallery, who)
        bodies, turns_deg = [one.body for one in gallery], [*map(self._heading.turn_deg, gallery)]
        self._textures = {
            cue: Textures(bodies, turns_deg, grain)
            for cue, grain in zip(TEXTURES, GRAINS, strict=True)
        }
        self._large = len(gallery) > _LARGE

    def cells(self) -> dict[str, Array]:
        """The slow part of indexing a large gallery."""
        return {cue: one.cells for cue, one in self._patterns.items() if self._large}

    def use(self, rows: Array) -> None:
        """From now on compare with these pictures, by measures that are learnt from them alone."""
        self._rows, self._metrics = rows, {}
        for cue in self._gallery[0].vectors:
            vectors = np.stack([self._gallery[row].vectors[cue] for row in rows])
            metric = Metric(vectors, self._who[rows])
            self._metrics[cue] = metric, metric(vectors)

    def trials(self, reporter: Reporter) -> list[tuple[pd.DataFrame, int]]:
        """The cues for some of the gallery's own pictures, each with its true individual.

        Every individual's last picture is set aside as a query, and then every first one.
        """
        rows = pd.Series(np.arange(len(self._who))).groupby(self._who)
        twice = rows.size() > 1
        found = []
        for aside in (rows.last()[twice].to_numpy(), rows.first()[twice].to_numpy()):
            if len(twice) > 1 and len(aside):
                self.use(np.setdiff1d(np.arange(len(self._who)), aside))
                asked = aside[:: -(-len(aside) // _TRIALS)]
                for row in track(asked, len(asked), "Adapting to the gallery", reporter):
                    found.append((self.evidence(self._gallery[row]).cues, int(self._who[row])))
        return found

    def _best(self, scores: Array, count: int) -> list[int]:
        """A few of each individual, since a fit means something only beside its rivals'."""
        rows = pd.Series(self._rows[np.argsort(-scores, kind="stable")])
        return rows.groupby(self._who[rows]).head(_EACH).tolist()[:count]

    def evidence(self, query: Profile) -> Evidence:
        likeness = {
            cue: known @ metric(query.vectors[cue][None])[0]
            for cue, (metric, known) in self._metrics.items()
        }
        pictures = pd.DataFrame(likeness, self._rows)
        scales = [*zip(self._patterns.items(), query.keypoints, strict=True)]
        if self._large:
            listed = self._best(likeness["look"], _BY_LOOK)
            for (_, patterns), own in scales:
                listed += self._best(patterns.votes(own)[self._rows], _BY_VOTES)
            pictures = pictures.loc[np.unique(listed)]
        rows = pictures.index.to_numpy(copy=True)
        who, turns_deg = self._who[rows], self._heading.turns_deg(query)
        fits = pd.DataFrame({cue: one.fits(own, rows) for (cue, one), own in scales}, rows)
        groups = pictures.groupby(who)
        cues = fits.groupby(who).max().join((groups.max() + groups.mean()) / 2)
        for cue, textures in self._textures.items():
            cues[cue] = textures.fits(query.body, turns_deg, rows, who)
        return Evidence(cues, (fits.sum(axis=1) + pictures["look"]).groupby(who).idxmax())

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
# Numbers of pictures. They are guesses, for about a second per query.
_LARGE = 340  # a larger gallery is searched through short lists
_BY_VOTES = 50  # short-listed by the keypoints at each scale
_BY_LOOK = 50  # short-listed by the embedding
_EACH = 5  # the most of one individual on a short list
_TRIALS = 32  # held out as queries in each of two rounds


@dataclass(frozen=True)
class Evidence:
    cues: pd.DataFrame
    """One row per individual that was compared, indexed by its number, and one column per cue."""
    picture: pd.Series
    """Each individual's picture that is most like the query."""
    similarity: pd.Series
    """Each individual's mean cosine similarity of coarse texture, which needs no rivals."""
    mirrored: pd.DataFrame | None = None
    """If there is only one individual, the keypoint cues of the mirrored query, as its rival."""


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
        """From now on compare with these pictures, by metrics that are fitted to them alone."""
        self._rows, self._metrics = rows, {}
        for cue in self._gallery[0].vectors:
            vectors = np.stack([self._gallery[row].vectors[cue] for row in rows])
            metric = Metric(vectors, self._who[rows])
            self._metrics[cue] = metric, metric(vectors)

    def trials(self, reporter: Reporter) -> list[tuple[Evidence, int]]:
        """Cross-validation: the evidence for some gallery pictures, each with its individual.

        Every individual's last picture is held out as a query, and then every first one.
        """
        rows = pd.Series(np.arange(len(self._who))).groupby(self._who)
        twice = rows.size() > 1
        found = []
        for aside in (rows.last()[twice].to_numpy(), rows.first()[twice].to_numpy()):
            if len(twice) > 1 and len(aside):
                self.use(np.setdiff1d(np.arange(len(self._who)), aside))
                asked = aside[:: -(-len(aside) // _TRIALS)]
                for row in track(asked, len(asked), "Adapting to the gallery", reporter):
                    found.append((self.evidence(self._gallery[row]), int(self._who[row])))
        return found

    def _best(self, scores: Array, count: int) -> list[int]:
        """A short list with few pictures of each individual, so that the best one has rivals."""
        rows = pd.Series(self._rows[np.argsort(-scores, kind="stable")])
        return rows.groupby(self._who[rows]).head(_EACH).tolist()[:count]

    def evidence(self, query: Profile) -> Evidence:
        cosines = {
            cue: known @ metric(query.vectors[cue][None])[0]
            for cue, (metric, known) in self._metrics.items()
        }
        pictures = pd.DataFrame(cosines, self._rows)
        scales = [*zip(self._patterns.items(), query.keypoints, strict=True)]
        if self._large:
            listed = self._best(cosines["look"], _BY_LOOK)
            for (_, patterns), own in scales:
                listed += self._best(patterns.votes(own)[self._rows], _BY_VOTES)
            pictures = pictures.loc[np.unique(listed)]
        rows = pictures.index.to_numpy(copy=True)
        who, turns_deg = self._who[rows], self._heading.turns_deg(query)
        fits = pd.DataFrame({cue: one.fits(own, rows) for (cue, one), own in scales}, rows)
        groups = pictures.groupby(who)
        cues = _pooled(fits, who).join((groups.max() + groups.mean()) / 2)
        similarity, mirrored = pd.DataFrame(index=cues.index), None
        for cue, textures in self._textures.items():
            cues[cue], similarity[cue] = textures.fits(query.body, turns_deg, rows, who)
        if len(cues) == 1:
            flipped = {cue: one.fits(own.mirrored(), rows) for (cue, one), own in scales}
            mirrored = _pooled(pd.DataFrame(flipped), who)
        best = (fits.sum(axis=1) + pictures["look"]).groupby(who).idxmax()
        return Evidence(cues, best, similarity["coarse"], mirrored)


def _pooled(fits: pd.DataFrame, who: Array) -> pd.DataFrame:
    """Each individual's root sum of squares, so that a second matching picture adds evidence."""
    return (fits**2).groupby(who).sum() ** 0.5

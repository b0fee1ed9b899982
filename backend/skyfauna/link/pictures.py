"""The features of detections' pictures, for linking by appearance."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from skyfauna.events import Reporter
from skyfauna.geometry import Array
from skyfauna.hub import registry
from skyfauna.identify.embedding import Dino, Embed
from skyfauna.identify.gallery import Features
from skyfauna.identify.guiding import guided
from skyfauna.identify.index import Index
from skyfauna.link.appearance import Looks
from skyfauna.link.crops import EMBEDDED_PX, level_crop, level_features
from skyfauna.species import clues_in_table
from skyfauna.survey.pictures import Sources


class _NotIndexed(Exception):
    pass


def _refuse(pictures: Sequence[Array]) -> Array:
    raise _NotIndexed


class Pictures:
    """No model is loaded until a picture is found that is not in the index.

    With no `device`, such a picture has no features.
    """

    def __init__(
        self, sources: Sources, unireid: Path | None, device: str | None, reporter: Reporter
    ) -> None:
        self._sources, self._unireid, self._device, self._reporter = (
            sources,
            unireid,
            device,
            reporter,
        )
        self._index: Index | None = None

    def __call__(self, detections: pd.DataFrame) -> Looks:
        return partial(self._features, detections.reset_index(drop=True))

    def close(self) -> None:
        if self._index:
            self._index.close()

    def _features(self, detections: pd.DataFrame, rows: Array) -> list[Features | None]:
        stage, found = "Comparing appearance", {}
        for row, rgb in self._sources.cut_out(
            detections.iloc[rows], level_crop, stage, self._reporter
        ):
            if not isinstance(rgb, str):
                if not self._index:
                    embed, key = self._embedding(detections, rgb)
                    self._index = Index(embed if self._device else _refuse, key, self._reporter)
                with suppress(_NotIndexed):
                    found[row] = self._index.made_by(rgb, level_features)
        return [found.get(row) for row in rows]

    def _embedding(self, detections: pd.DataFrame, rgb: Array) -> tuple[Embed, str]:
        """UniReID's triplet is one sighting both ways round, and another of the same photo."""
        device = self._device or "cpu"
        if not self._unireid:
            return Dino(device, self._reporter, EMBEDDED_PX), registry()["dinov2"]["revision"]
        crowded = detections[detections["image"] == detections["image"].mode()[0]][:2]
        cut = self._sources.cut_out(crowded, level_crop, "Drawing a triplet", self._reporter)
        one, other, *_ = [crop for _, crop in cut if not isinstance(crop, str)] + [rgb] * 2
        clues, triplet = (
            clues_in_table(detections["label"].mode()[0]),
            [one, one[::-1, ::-1].copy(), other],
        )
        return guided(self._unireid, clues, triplet, device, self._reporter)

"""The keypoints of many pictures at one scale, and how well a query's fit each picture."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skyfauna.geometry import Array
from skyfauna.identify.keypoints import Keypoints, Whitening, agreement

_VERIFIED = 40
_CELL_POINTS, _CELLS_SEARCHED, _VOTES, _VOTERS = 3000, 2, 8, 100
_USUAL_CHANCE_MATCH, _FEW_PICTURES = 0.58, 6


class Patterns:
    def __init__(self, pictures: Sequence[Keypoints]) -> None:
        self._frames, self._whiten = [one.frames for one in pictures], Whitening(pictures)
        shape = len(pictures), max(*map(len, self._frames), 1), self._whiten(pictures[0]).shape[1]
        self._descriptors = torch.zeros(shape, dtype=torch.float16)
        for row, one in zip(self._descriptors.numpy(), pictures, strict=True):
            row[: len(one.frames)] = self._whiten(one)

    def fits(self, query: Keypoints, rows: Array) -> Array:
        """For each of these pictures. Zero where the matches are too weak to be worth verifying."""
        own, known = torch.from_numpy(self._whiten(query)), self._descriptors[rows].float()
        best = torch.cat([(part @ own.T).amax(1) for part in known.split(4)]).numpy()
        weights, fits = (best - _by_chance(best)).clip(0), np.zeros(len(rows))
        for place in np.argsort(-weights.sum(1), kind="stable")[:_VERIFIED]:
            if len(theirs := self._frames[rows[place]]):
                partner = (own @ known[place, : len(theirs)].T).numpy().argmax(1)
                fits[place] = agreement(query.frames, theirs, partner, weights[place])
        return fits

    @cached_property
    def _cells(self) -> tuple[Tensor, Sequence[Tensor]] | None:
        """An inverted file, so that a keypoint meets some thousands of the gallery's millions."""
        points = self._descriptors.flatten(0, 1)
        if len(real := points.any(1).nonzero()[:, 0]):
            centres = points[real[::_CELL_POINTS]].float()
            nearest = ((points[part].float() @ centres.T).numpy() for part in real.split(512))
            cell = np.concatenate([part.argmax(1) for part in nearest])
            sizes = np.bincount(cell, minlength=len(centres)).tolist()
            return centres, real[np.argsort(cell, kind="stable")].split(sizes)
        return None

    def votes(self, query: Keypoints) -> Array:
        """A quick, rough fit to every picture: the best keypoints vote for their nearest few."""
        pictures, most, _ = self._descriptors.shape
        votes, points = torch.zeros(pictures), self._descriptors.flatten(0, 1)
        if self._cells:
            (centres, members), own = self._cells, torch.from_numpy(self._whiten(query)[:_VOTERS])
            cells = (own @ centres.T).topk(min(_CELLS_SEARCHED, len(centres)))[1]
            for point, near in zip(own, cells.tolist(), strict=True):
                if len(rows := torch.cat([members[cell] for cell in near])) > _VOTES:
                    likeness, best = (points.index_select(0, rows).float() @ point).topk(_VOTES + 1)
                    votes.index_add_(0, rows[best] // most, likeness - likeness[-1])
        return votes.numpy()


def _by_chance(best: Array) -> Array:
    """For each keypoint, how well a stranger's picture can match it."""
    rank = max(_FEW_PICTURES, len(best) // 12)
    padded = np.vstack([best, np.full((_FEW_PICTURES, best.shape[1]), _USUAL_CHANCE_MATCH)])
    return np.partition(padded if len(best) < 2 * rank else best, -rank, axis=0)[-rank]

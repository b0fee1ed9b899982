"""The keypoints of many pictures at one scale, and how well a query's fit each picture."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from skyfauna.geometry import Array
from skyfauna.hub import runtime
from skyfauna.identify.keypoints import Keypoints, Whitening, agreement

# Chosen on the five sets of `identifying.py accuracy`.
_VERIFIED = 40  # pictures per query whose matches are verified geometrically
_CHANNELS = 48  # principal components kept
_WHITENING = 0.35  # power of the variances, where 0.5 whitens fully
_USUAL_CHANCE_MATCH = 0.58  # cosine similarity of a keypoint's best match on a stranger
_FEW_PICTURES = 6  # the best-ranked picture that may stand for a stranger's
# Guesses, for speed.
_SAMPLE = 20_000  # descriptors that the whitening is fitted to
_CELL_POINTS = 3000  # keypoints per cell of a large gallery's inverted index
_CELLS_SEARCHED = 2  # cells searched per query keypoint
_VOTES = 8  # nearest neighbours that a query keypoint votes for
_VOTERS = 100  # query keypoints that vote


def best_matches(known: Sequence[Tensor], own: Tensor) -> Array:
    """(picture, own point): the greatest product with any of that picture's points, or zero."""
    own = own.to(runtime("cpu")[1]).T
    # Positive floats sort as their bits do, and the greatest of integers is found much sooner.
    bits = torch.int16 if own.itemsize == 2 else torch.int32
    best = torch.stack([(one.to(own.dtype) @ own).view(bits).amax(0) for one in known])
    return best.view(own.dtype).float().clip(0).numpy()


class Patterns:
    def __init__(self, pictures: Sequence[Keypoints], cells: Array | None = None) -> None:
        self._frames, self._cells = [one.frames for one in pictures], cells
        step = max(sum(map(len, self._frames)) // _SAMPLE, 1)
        examples = np.vstack([one.descriptors[::step] for one in pictures])
        self._whiten = Whitening(examples, _CHANNELS, _WHITENING)
        shape = len(pictures), max(*map(len, self._frames), 1), _CHANNELS
        self._descriptors = torch.zeros(shape, dtype=torch.bfloat16)
        for row, one in zip(self._descriptors, pictures, strict=True):
            row[: len(one.frames)] = self._whitened(one)

    def _whitened(self, points: Keypoints) -> Tensor:
        return torch.from_numpy(self._whiten(points.descriptors))

    def fits(self, query: Keypoints, rows: Array) -> Array:
        """The verified score of each of these pictures, or zero if it is too weak to verify."""
        own, known = self._whitened(query), self._descriptors[rows]
        best = best_matches(known.unbind(), own)
        weights, fits = (best - _by_chance(best)).clip(0), np.zeros(len(rows))
        for place in np.argsort(-weights.sum(1), kind="stable")[:_VERIFIED]:
            if len(theirs := self._frames[rows[place]]):
                partner = (own @ known[place, : len(theirs)].float().T).numpy().argmax(1)
                fits[place] = agreement(query.frames, theirs, partner, weights[place])
        return fits

    @cached_property
    def _real(self) -> tuple[Tensor, Tensor]:
        """The rows of all points that are not padding, and some of those points as centres."""
        sizes = torch.tensor([*map(len, self._frames)])
        rows = (torch.arange(self._descriptors.shape[1]) < sizes[:, None]).flatten().nonzero()[:, 0]
        return rows, self._descriptors.flatten(0, 1)[rows[::_CELL_POINTS]].float()

    @property
    def cells(self) -> Array:
        """The inverted index: each keypoint's nearest centre. A query searches only a few cells."""
        if self._cells is None:
            (rows, centres), points = self._real, self._descriptors.flatten(0, 1)
            self._cells = np.zeros(len(rows), np.int16)
            for start in range(0, len(rows), 512):
                products = points[rows[start : start + 512]].float() @ centres.T
                self._cells[start : start + 512] = products.numpy().argmax(1)
        return self._cells

    @cached_property
    def _members(self) -> Sequence[Tensor]:
        rows, centres = self._real
        sizes = np.bincount(self.cells, minlength=len(centres)).tolist()
        return rows[np.argsort(self.cells, kind="stable")].split(sizes)

    def votes(self, query: Keypoints) -> Array:
        """A quick, rough fit to every picture: the best keypoints vote for their nearest few."""
        pictures, most, _ = self._descriptors.shape
        votes, points = torch.zeros(pictures), self._descriptors.flatten(0, 1)
        if len(centres := self._real[1]):
            members, own = self._members, self._whitened(query)[:_VOTERS]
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

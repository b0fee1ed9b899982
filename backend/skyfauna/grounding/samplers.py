"""Multi-scale deformable sampling: each query reads a few points of each feature map."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

Shapes = Sequence[tuple[int, int]]
"""Each level's rows and columns."""


class PlainSampler:
    """The reference implementation with `grid_sample`, which is also the fast one on a GPU."""

    def __init__(self, values: Tensor, shapes: Shapes) -> None:
        """`values` is (image, position, head, channel), with the levels one after another."""
        levels = values.float().permute(0, 2, 3, 1).split([h * w for h, w in shapes], -1)
        self._maps = [
            level.flatten(0, 1).unflatten(-1, shape)
            for level, shape in zip(levels, shapes, strict=True)
        ]
        self._sizes = values.new_tensor(shapes, dtype=torch.float32).flip(1)[:, None]

    def __call__(self, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        """All are (image, query, head, level, point). `x` and `y` are in each level's cells."""
        grids = (2 * torch.stack([x, y], -1) / self._sizes - 1).transpose(1, 2).flatten(0, 1)
        weights = weights.transpose(1, 2).flatten(0, 1)[:, None]
        total = sum(
            functional.grid_sample(level, grids[:, :, n], align_corners=False) * weights[..., n, :]
            for n, level in enumerate(self._maps)
        )
        return torch.as_tensor(total).sum(-1).reshape(len(x), -1, x.shape[1]).mT


class GatherSampler:
    """The same bilinear sampling as four weighted gathers, several times faster on a CPU.

    All levels lie in one table, with a border of zeros and rows of equal length. A point's four
    neighbours are then one index into four shifted views, and none needs a bounds check.
    """

    def __init__(self, values: Tensor, shapes: Shapes) -> None:
        pictures, _, heads, channels = values.shape
        self._pitch = max(columns for _, columns in shapes) + 1
        tops = torch.tensor([1] + [rows + 1 for rows, _ in shapes]).cumsum(0)
        height = int(tops[-1]) + 2
        table = torch.zeros(pictures, heads, height, self._pitch, channels)
        levels = values.transpose(1, 2).split([h * w for h, w in shapes], 2)
        for top, (rows, columns), level in zip(tops, shapes, levels, strict=False):
            table[:, :, top : top + rows, 1 : columns + 1] = level.unflatten(2, (rows, columns))
        self._table = table.view(-1, channels)
        planes = torch.arange(pictures * heads).view(pictures, 1, heads, 1, 1) * height
        self._origins = ((planes + tops[:-1, None] - 1) * self._pitch).int()
        self._limits = torch.tensor(shapes).T[..., None] + 1.0

    def __call__(self, x: Tensor, y: Tensor, weights: Tensor) -> Tensor:
        def spread(by_level: Tensor) -> Tensor:  # a short last axis would not be vectorised
            return by_level.expand(-1, 1, *x.shape[2:]).contiguous()

        rows, columns = (spread(limit[None, None, None]) for limit in self._limits)
        x, y = (x + 0.5).relu_().minimum(columns), (y + 0.5).relu_().minimum(rows)
        index = y.int().mul_(self._pitch).add_(x.int()).add_(spread(self._origins))
        index = index.view(-1, x.shape[-2] * x.shape[-1])
        lower, rightward = weights * y.frac(), x.frac()
        total = torch.zeros(len(index), self._table.shape[1])
        for start, row in ((0, weights - lower), (self._pitch, lower)):
            right = row * rightward
            for step, shares in ((0, row - right), (1, right)):
                total += functional.embedding_bag(
                    index,
                    self._table[start + step :],
                    mode="sum",
                    per_sample_weights=shares.view_as(index),
                )
        return total.view(*x.shape[:2], -1)

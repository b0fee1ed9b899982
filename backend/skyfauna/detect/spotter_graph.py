"""The spotter for the CPU: `SpotterNetwork` as an 8-bit ONNX graph."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from skyfauna.detect.convolution_graph import (
    SIGNED,
    Bytes,
    ConvolutionGraph,
    Layer,
    as_squares,
    steps_for,
)
from skyfauna.geometry import Array

STRIDE = 4  # model pixels per cell of the output maps
# A reach is the distance from a cell to one side of its box: USUAL_REACH_PX * exp(output).
USUAL_REACH_PX = 12  # model pixels, a little under half a typical animal. A guess
LONGEST_REACH = 4  # the cap on that output, which allows about 650 pixels. A guess
# Quantisation steps of the outputs, chosen so that 8 bits span each one's range.
_HEAT_STEP = 0.07  # log odds of a centre, spanning ±9
_REACH_STEP = 0.032  # log reach, spanning ±4
_CLASS_STEP = 0.125  # class logits, spanning ±16
_STEM_STRIDE = 2  # pixels, as in ResNet-18
_NEAREST = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


class SpotterGraph:
    def __init__(self, weights: Mapping[str, Array], threads: int = 1) -> None:
        self._weights, self._graph = weights, (graph := ConvolutionGraph())
        levels = [self._stage(1, None)]
        for number in (2, 3):
            levels.append(self._stage(number, levels[-1]))
        merged = self._pyramid(levels)
        classes = np.pad(weights["classify.weight"], [(0, 0), (0, 0), (1, 1), (1, 1)])
        maps = graph.head(
            merged,
            np.concatenate([weights["place.weight"], classes]),
            np.concatenate([weights["place.bias"], weights["classify.bias"]]),
            np.repeat([_HEAT_STEP, _REACH_STEP, _CLASS_STEP], [1, 4, len(classes)]),
        )
        self._session = graph.session([maps], threads)
        del self._weights, self._graph

    def __call__(self, rgb: Array) -> Array:
        """From (picture, row, column, RGB) to (picture, row, column, channel) of `raw_maps`."""
        return self._session(as_squares(rgb, _STEM_STRIDE))[0]

    def _stage(self, number: int, given: Bytes | None) -> Bytes:
        """Two residual blocks. The first stage includes the stem."""
        graph, weights, name = self._graph, self._weights, f"backbone.layer{number}"
        blocks = [
            [Layer.of(weights, f"{name}.{block}.conv{n}", f"{name}.{block}.bn{n}") for n in (1, 2)]
            for block in (0, 1)
        ]
        names = (f"{name}.0.downsample.{n}" for n in (0, 1))
        entry = Layer.of(weights, *(names if given else ("backbone.conv1", "backbone.bn1")))
        steps = steps_for(entry, blocks[0][1], blocks[1][1])
        if given:
            shortcut = graph.convolution(given, entry, 2 * steps, 2, SIGNED)
            values, stride = given, 2
        else:
            stem = graph.stem(entry, steps, _STEM_STRIDE, 3)
            pooled = graph("MaxPool", stem.name, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
            values, stride = (shortcut := replace(stem, name=pooled)), 1
        for first, second in blocks:
            inner = graph.convolution(values, first, stride=stride)
            branch = graph.convolution(inner, second, 2 * steps, zero=SIGNED)
            values, stride = (shortcut := graph.sum(branch, shortcut, steps)), 1
        return values

    def _pyramid(self, levels: list[Bytes]) -> Bytes:
        """The feature pyramid, from stride 16 down to stride 4."""
        graph = self._graph
        laterals, mixes = (
            [Layer.of(self._weights, f"{part}.{n}.0", f"{part}.{n}.1") for n in range(3)]
            for part in ("lateral", "mix")
        )
        merged = graph.convolution(levels[2], laterals[2])
        for level in (1, 0):
            steps = steps_for(laterals[level], mixes[level + 1])
            above = graph.convolution(merged, mixes[level + 1], steps)
            larger = graph("Resize", above.name, "", [1.0, 1.0, 2.0, 2.0], **_NEAREST)
            beside = graph.convolution(levels[level], laterals[level], steps)
            merged = graph.sum(beside, replace(above, name=larger), steps)
        return graph.convolution(merged, mixes[0])

"""Fitting a spotter to patches, a step at a time."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter_network import SpotterNetwork
from skyfauna.files import replacing
from skyfauna.hub import runtime
from skyfauna.imagery.pixels import resized
from skyfauna.teach.augment import Variety, crop_of
from skyfauna.teach.loss import Targets, loss_of, targets_of
from skyfauna.teach.patches import Patch

_WARM_UP = 0.04
_AVERAGE_OVER = 0.04  # of the steps so far


class Trainer:
    """`network` is a running average of the weights, which is steadier than the last step's."""

    def __init__(self, classes: int, start: Path, device: str, seed: int) -> None:
        torch.manual_seed(seed)
        self._device, self._dtype = runtime(device)
        self._live = SpotterNetwork(classes)
        self._live.take(load_file(start))
        self._live.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network = copy.deepcopy(self._live).eval()
        self._optimiser = torch.optim.AdamW(self._live.parameters(), weight_decay=0.03, fused=True)
        self._seed, self.steps = seed, 0

    def freeze_first_layers(self) -> None:
        """They cost a third of each step, and a few labels have little to teach them."""
        backbone = self._live.backbone
        for part in (backbone.conv1, backbone.bn1, backbone.layer1):
            part.requires_grad_(False)

    def use(self, patches: Sequence[Patch]) -> None:
        """A small data set gets more than its share of crops, and so does a patch with marks."""
        self._patches = patches
        marks = np.array([patch.holds(patch.example.marks).sum() for patch in patches])
        sources = np.array([patch.example.source for patch in patches])
        weights = np.sqrt(1 + marks)
        weights /= np.sqrt(np.bincount(sources, weights))[sources]
        self._shares = weights / weights.sum()

    def step(self, crops: int, variety: Variety, rate: float, progress: float) -> float:
        """One batch. `progress`, from 0 to 1, sets the schedule. Returns the loss."""
        rng = np.random.default_rng([self._seed, self.steps])
        chosen = (self._patches[n] for n in rng.choice(len(self._patches), crops, p=self._shares))
        batch = [crop_of(one, variety, rng) for one in chosen]
        targets = Targets(*(part.to(self._device) for part in targets_of(batch)))
        schedule = min(0.05 + progress / _WARM_UP, 0.51 + 0.49 * math.cos(math.pi * progress))
        self._optimiser.param_groups[0]["lr"] = rate * schedule
        # Half precision would need its loss scaled, so only bf16 is used for training.
        with torch.autocast(
            self._device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16
        ):
            maps = self._live(targets.rgb)
        loss = loss_of(maps, targets)
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._live.parameters(), 10)
        self._optimiser.step()
        self.steps += 1
        states = zip(
            self.network.state_dict().values(), self._live.state_dict().values(), strict=True
        )
        for average, now in states:
            if average.is_floating_point():
                average.lerp_(now, 1 / (1 + _AVERAGE_OVER * self.steps))
        return loss.item()

    def spot(self, patch: Patch, mirrored: bool = False) -> Boxes:
        """Raw detections whose centres are in the patch's core, in source pixels."""
        rgb = patch.pixels.rgb
        width, height = (max(round(side * patch.scale), 1) for side in rgb.shape[1::-1])
        (found,) = self.network.spot([resized(rgb, (width, height))], self._dtype, mirrored)
        xyxy = patch.pixels.to_source(
            found.xyxy * np.tile(np.divide(rgb.shape[1::-1], (width, height)), 2)
        )
        return Boxes(xyxy, found.scores, found.labels)[patch.holds(xyxy)]

    def save(self, path: Path) -> None:
        """All that `resume` needs."""
        tensors = {"steps": torch.tensor(self.steps)}
        for prefix, network in (("live", self._live), ("average", self.network)):
            tensors |= {f"{prefix}/{name}": value for name, value in network.state_dict().items()}
        for number, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": value for name, value in moments.items()}
        with replacing(path) as scratch:
            save_file({name: value.cpu().contiguous() for name, value in tensors.items()}, scratch)

    def resume(self, path: Path) -> None:
        tensors = load_file(path)

        def under(prefix: object) -> dict[str, torch.Tensor]:
            parts = ((*name.partition("/"), value) for name, value in tensors.items())
            return {name: value for head, _, name, value in parts if head == str(prefix)}

        self.steps = int(tensors["steps"])
        self._live.load_state_dict(under("live"))
        self.network.load_state_dict(under("average"))
        # The fused optimiser reads each moment in its parameter's own memory layout.
        state = {
            number: {
                name: torch.empty_like(parameter).copy_(value) if value.ndim else value
                for name, value in under(number).items()
            }
            for number, parameter in enumerate(self._live.parameters())
        }
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})

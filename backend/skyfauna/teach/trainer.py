"""Training a spotter: the optimiser, the learning rate schedule and weight averaging."""

import copy
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file

from skyfauna.detect.capacity import cores
from skyfauna.detect.interface import Boxes
from skyfauna.detect.spotter_inference import SpotterInference
from skyfauna.detect.spotter_network import SpotterNetwork
from skyfauna.hub import runtime
from skyfauna.teach.augment import Crop
from skyfauna.teach.loss import Targets, loss_of, targets_of
from skyfauna.teach.patches import Patch

_WARM_UP = 0.04  # share of the schedule over which the learning rate warms up. A guess
_AVERAGE_OVER = 0.04  # span of the moving average, as a share of the steps so far. A guess
_WEIGHT_DECAY = 0.03  # AdamW's, per unit of learning rate. A guess
_MAX_GRADIENT_NORM = 10  # gradients are clipped to this norm. A guess


class Trainer:
    """`live` is the network being trained, and `network` a moving average of its weights."""

    def __init__(self, classes: int, start: Path, device: str, seed: int) -> None:
        torch.manual_seed(seed)
        self._device, self._dtype = runtime(device)
        self.live = SpotterNetwork(classes)
        self.live.take(load_file(start))
        self.live.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.network = copy.deepcopy(self.live).eval()
        self.optimiser = torch.optim.AdamW(
            self.live.parameters(), weight_decay=_WEIGHT_DECAY, fused=True
        )
        self.steps = 0
        self._inference: SpotterInference | None = None

    def freeze_first_layers(self) -> None:
        """They take a third of each step's time, and a few labels would barely improve them."""
        backbone = self.live.backbone
        for part in (backbone.conv1, backbone.bn1, backbone.layer1):
            part.requires_grad_(False)

    def freeze_norms(self) -> None:
        """Keep the batch norm statistics, which a few small crops of one scene would distort."""
        self.live.eval()

    def learn(self, crops: Sequence[Crop], rate: float, progress: float | None = None) -> float:
        """Take one step and return the loss. With `progress`, use warm-up and cosine decay."""
        if progress is not None:
            rate *= min(0.05 + progress / _WARM_UP, 0.51 + 0.49 * math.cos(math.pi * progress))
        targets = Targets(*(part.to(self._device) for part in targets_of(crops)))
        self.optimiser.param_groups[0]["lr"] = rate
        # float16 would need loss scaling, so mixed precision is used only with bfloat16.
        with torch.autocast(self._device.type, torch.bfloat16, self._dtype == torch.bfloat16):
            maps = self.live(targets.rgb)
        loss = loss_of(maps, targets)
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.live.parameters(), _MAX_GRADIENT_NORM)
        self.optimiser.step()
        self.steps, self._inference = self.steps + 1, None
        now = self.live.state_dict()
        for name, average in self.network.state_dict().items():
            if average.is_floating_point():
                average.lerp_(now[name], 1 / (1 + _AVERAGE_OVER * self.steps))
        return loss.item()

    def spot(self, patch: Patch) -> Boxes:
        """Raw detections whose centres are in the patch's core, in source pixels."""
        self._inference = self._inference or SpotterInference(
            self.network.arrays(), self._device.type, threads=cores()
        )
        return patch.found(self._inference.spot)

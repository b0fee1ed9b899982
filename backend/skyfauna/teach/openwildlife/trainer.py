"""Fitting the network a batch at a time, in one process or in several through Accelerate."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list
from safetensors.torch import save_file
from torch import Tensor, nn

from skyfauna.descriptions import descriptions_of
from skyfauna.detect.folder import is_download, model_folder
from skyfauna.detect.interface import Boxes
from skyfauna.detect.kinds import kind_of
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.detect.openwildlife_network import Grounder
from skyfauna.errors import UserError
from skyfauna.grounding.captions import Captioner
from skyfauna.grounding.network import Network
from skyfauna.grounding.weights import DENOISING, save_network
from skyfauna.hub import imported_models, runtime
from skyfauna.teach.openwildlife.crops import Crops, Sample
from skyfauna.teach.openwildlife.loss import Truth, losses, noised_queries
from skyfauna.teach.openwildlife.recipe import SMALL, SWIN, recipe_for
from skyfauna.teach.openwildlife.start import freeze, starting_network
from skyfauna.teach.patches import Patch, cut_patches
from skyfauna.teach.train_loop import Course, DetectorLearner

T = TypeVar("T")

_PIXELS_AT_ONCE = 1024**2  # a larger batch is taken in parts
_WEIGHT_DECAY, _LONGEST_GRADIENT, _TEXT_RATE = 1e-4, 0.1, 0.1
_VALIDATION_OVERLAP, _MOST_VALIDATION_TILES = 0.25, 200
_GENERIC_START = "mm-grounding-dino"


class _Objective(nn.Module):
    """All of a step's work in one forward call, which distributed training needs."""

    def __init__(self, network: Network, labels: nn.Embedding, denoising: int) -> None:
        super().__init__()
        self.network, self.labels, self._denoising = network, labels, denoising

    def forward(self, samples: Sequence[Sample], animals: float, dtype: torch.dtype) -> Tensor:
        network, device = self.network, self.labels.weight.device
        truths = [Truth(*(part.to(device) for part in sample.truth)) for sample in samples]
        noised = noised_queries(truths, self.labels, self._denoising)
        rgb = torch.from_numpy(np.stack([sample.rgb for sample in samples])).to(device)
        # Half precision would need its loss scaled, so only bf16 is used for training.
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            text = network.read([sample.caption for sample in samples])
            answers = network(network.see(rgb), text, noised)
        return torch.stack(list(losses(answers, truths, noised, animals).values())).sum()


class GroundingLearner(DetectorLearner):
    def __init__(self, course: Course) -> None:
        lesson, training, reporter = course.lesson, course.training, course.reporter
        self._seed, (chosen, self._dtype) = course.labelling.seed, runtime(course.labelling.device)
        best = OpenWildlife.kind if OpenWildlife.kind in imported_models() else _GENERIC_START
        self.start = start = training.start or (SMALL if chosen.type == "cpu" else best)
        if start not in (SMALL, SWIN) and kind_of(start, reporter) is not OpenWildlife:
            raise UserError(f"--start {start} is not {SMALL}, {SWIN} or an openwildlife model.")
        folder = None if start in (SMALL, SWIN) else model_folder(start, reporter)
        earlier = (OpenWildlife.describe(folder).base or {}) if folder else {}
        learnt = earlier.get("descriptions") or {}
        said = descriptions_of(lesson.classes, training, learnt, reporter)

        torch.manual_seed(self._seed)
        network, labels = starting_network(folder or start, reporter)
        reduced = network.config.backbone_config.model_type == "resnet"
        self._recipe = recipe_for(training, reduced, bool(folder) and not is_download(start))
        most_tokens = network.config.max_text_len
        self._captioner = Captioner(network.tokenizer, most_tokens, lesson.classes, said)
        self._cut(course)
        self.base = {
            "tile_px": self._recipe.tile_px,
            "zoom": (self._recipe.animal_px or lesson.length_px) / lesson.length_px,
            "descriptions": said and dict(zip(lesson.classes, said, strict=True)),
        }
        self._prepare(network, labels, chosen)

    def _cut(self, course: Course) -> None:
        """The paper keeps every data set's own pixels, so its models need no ground resolution."""
        animal_px, tile_px = self._recipe.animal_px, self._recipe.tile_px
        self.gsd_m = course.lesson.gsd_m if animal_px else None
        fitting, checking = (
            [course.lesson.zoom(one, animal_px) if animal_px else 1.0 for one in part]
            for part in (course.fitting, course.checking)
        )
        zooms, rng = fitting + [1.0] * len(course.bare), np.random.default_rng(self._seed)
        self._crops = Crops(course.fitting + course.bare, zooms, tile_px, self._captioner)
        self.validation = cut_patches(
            course.checking, checking, _MOST_VALIDATION_TILES, rng, course.reporter, tile_px
        )

    def _prepare(self, network: Network, labels: nn.Embedding, chosen: torch.device) -> None:
        if chosen.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            self._dtype = torch.bfloat16
        unused = DistributedDataParallelKwargs(find_unused_parameters=True)
        self._team = Accelerator(
            mixed_precision="no", cpu=chosen.type == "cpu", kwargs_handlers=[unused]
        )
        self.leads, recipe = self._team.is_main_process, self._recipe
        self._frozen = freeze(network, recipe.freeze)
        self._objective = _Objective(network, labels, recipe.denoising).to(self._team.device)
        self._shared = self._team.prepare(self._objective)
        learning = {n: v for n, v in self._objective.named_parameters() if v.requires_grad}
        self.weights = self.state = {name: value.data for name, value in learning.items()}
        shares = {"conv_encoder": recipe.backbone_rate, "text_backbone": _TEXT_RATE, "": 1.0}
        part = {name: next(key for key in shares if key in name) for name in learning}
        groups = [
            {"params": [v for name, v in learning.items() if part[name] == key], "share": share}
            for key, share in shares.items()
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
        self.steps, self.total = 0, recipe.total_steps(self._crops.tiles)

    def advance(self) -> float:
        """Each process takes its share of the batch, so that their number changes no setting."""
        team, recipe = self._team, self._recipe
        each = -(-recipe.batch // team.num_processes)
        seeds = [(self._seed, self.steps, team.process_index * each + n) for n in range(each)]
        with ThreadPoolExecutor(min(each, torch.get_num_threads())) as readers:
            samples = list(readers.map(self._crops.draw, seeds))
        torch.manual_seed(int(np.random.default_rng(seeds[0]).integers(2**31)))
        own = torch.tensor(float(sum(len(one.truth.boxes) for one in samples)), device=team.device)
        animals = max(team.reduce(own, "mean").item(), 1)
        self._objective.train()
        for module in self._frozen:
            module.eval()
        self.optimiser.zero_grad()
        at_once, total = max(_PIXELS_AT_ONCE // recipe.tile_px**2, 1), 0.0
        for start in range(0, each, at_once):
            with nullcontext() if start + at_once >= each else team.no_sync(self._shared):
                loss = self._shared(samples[start : start + at_once], animals, self._dtype)
                team.backward(loss)
            total += loss.item()
        rate = recipe.rate * recipe.schedule(self.steps, self.total)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["share"]
        nn.utils.clip_grad_norm_(self._objective.parameters(), _LONGEST_GRADIENT)
        self.optimiser.step()
        self.steps += 1
        return total

    def agreed(self, value: T) -> T:
        (value,) = broadcast_object_list([value])
        return value

    def refresh(self) -> None:
        vars(self).pop("_grounder", None)

    @cached_property
    def _grounder(self) -> Grounder:
        captions = self._captioner.split(range(len(self._captioner.names)))
        return Grounder(self._objective.network.eval(), captions, self._dtype, self._recipe.tile_px)

    def spot(self, patch: Patch) -> Boxes:
        size = self._recipe.tile_px, self._recipe.tile_px
        return patch.found(lambda rgb: self._grounder.tiled(rgb, size, _VALIDATION_OVERLAP))

    def write(self, folder: Path) -> None:
        save_network(self._objective.network, folder)
        save_file({"labels": self._objective.labels.weight.data.cpu()}, folder / DENOISING)

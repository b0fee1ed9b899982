"""Train the network a batch at a time, in one process or in several through Accelerate."""

import math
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
from skyfauna.teach.train_loop import DetectorLearner, TrainingJob

T = TypeVar("T")

_PIXELS_AT_ONCE = 1024**2  # one of the paper's tiles. A larger batch uses gradient accumulation
# These three are from mmdet's configuration of MM-Grounding-DINO.
_WEIGHT_DECAY = 1e-4  # AdamW's
_MAX_GRADIENT_NORM = 0.1  # gradients are clipped to this L2 norm
_TEXT_RATE = 0.1  # BERT's learning rate, as a share of the rest's
_VALIDATION_OVERLAP = 0.25  # share of a tile's side. A guess
_MAX_VALIDATION_TILES = 200  # a guess
_GENERIC_START = "mm-grounding-dino"


class _Objective(nn.Module):
    """The forward pass and the loss in one module, as distributed training requires."""

    def __init__(self, network: Network, labels: nn.Embedding, denoising: int) -> None:
        super().__init__()
        self.network, self.labels, self._denoising = network, labels, denoising

    def forward(self, samples: Sequence[Sample], animals: float, dtype: torch.dtype) -> Tensor:
        network, device = self.network, self.labels.weight.device
        truths = [Truth(*(part.to(device) for part in sample.truth)) for sample in samples]
        noised = noised_queries(truths, self.labels, self._denoising)
        rgb = torch.from_numpy(np.stack([sample.rgb for sample in samples])).to(device)
        # float16 would need loss scaling, so training uses only bfloat16 or float32.
        with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            text = network.read([sample.caption for sample in samples])
            predictions = network(network.see(rgb), text, noised)
        return torch.stack(list(losses(predictions, truths, noised, animals).values())).sum()


class GroundingLearner(DetectorLearner):
    def __init__(self, job: TrainingJob) -> None:
        data, training, reporter = job.data, job.training, job.reporter
        self._seed, (device, self._dtype) = job.labelling.seed, runtime(job.labelling.device)
        best = OpenWildlife.kind if OpenWildlife.kind in imported_models() else _GENERIC_START
        self.start = start = training.start or (SMALL if device.type == "cpu" else best)
        if start not in (SMALL, SWIN) and kind_of(start, reporter) is not OpenWildlife:
            raise UserError(f"--start {start} is not {SMALL}, {SWIN} or an openwildlife model.")
        folder = None if start in (SMALL, SWIN) else model_folder(start, reporter)
        earlier = (OpenWildlife.describe(folder).base or {}) if folder else {}
        learnt = earlier.get("descriptions") or {}
        descriptions = descriptions_of(data.classes, training, learnt, reporter)

        torch.manual_seed(self._seed)
        network, labels = starting_network(folder or start, reporter)
        reduced = network.config.backbone_config.model_type == "resnet"
        self._recipe = recipe_for(training, reduced, bool(folder) and not is_download(start))
        most_tokens = network.config.max_text_len
        self._captioner = Captioner(network.tokenizer, most_tokens, data.classes, descriptions)
        self._prepare_data(job)
        self.base = {
            "tile_px": self._recipe.tile_px,
            "zoom": (self._recipe.animal_px or data.length_px) / data.length_px,
            "descriptions": descriptions and dict(zip(data.classes, descriptions, strict=True)),
        }
        self._prepare_optimiser(network, labels, device)

    def _prepare_data(self, job: TrainingJob) -> None:
        """Prepare the training crops and validation patches.

        The paper keeps each data set's own resolution, so its models record no `gsd_m`.
        """
        animal_px, tile_px = self._recipe.animal_px, self._recipe.tile_px
        self.gsd_m = job.data.gsd_m if animal_px else None
        training_zooms, validation_zooms = (
            [job.data.zoom(one, animal_px) if animal_px else 1.0 for one in part]
            for part in (job.training_examples, job.validation_examples)
        )
        zooms, rng = (
            training_zooms + [1.0] * len(job.background_examples),
            np.random.default_rng(self._seed),
        )
        self._crops = Crops(
            job.training_examples + job.background_examples, zooms, tile_px, self._captioner
        )
        self.validation = cut_patches(
            job.validation_examples,
            validation_zooms,
            _MAX_VALIDATION_TILES,
            rng,
            job.reporter,
            tile_px,
        )

    def _prepare_optimiser(
        self, network: Network, labels: nn.Embedding, device: torch.device
    ) -> None:
        if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            self._dtype = torch.bfloat16
        unused = DistributedDataParallelKwargs(find_unused_parameters=True)
        self._accelerator = Accelerator(
            mixed_precision="no", cpu=device.type == "cpu", kwargs_handlers=[unused]
        )
        self.leads, recipe = self._accelerator.is_main_process, self._recipe
        self._frozen = freeze(network, recipe.freeze)
        self._objective = _Objective(network, labels, recipe.denoising).to(self._accelerator.device)
        self._distributed = self._accelerator.prepare(self._objective)
        trainable = {n: v for n, v in self._objective.named_parameters() if v.requires_grad}
        self.weights = self.state = {name: value.data for name, value in trainable.items()}
        shares = {"conv_encoder": recipe.backbone_rate, "text_backbone": _TEXT_RATE, "": 1.0}
        part = {name: next(key for key in shares if key in name) for name in trainable}
        groups = [
            {"params": [v for name, v in trainable.items() if part[name] == key], "share": share}
            for key, share in shares.items()
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
        self.steps, self.total = 0, recipe.total_steps(self._crops.tiles)

    def advance(self) -> float:
        """The batch is split among the processes, so their number changes no hyperparameter."""
        accelerator, recipe = self._accelerator, self._recipe
        per_process = math.ceil(recipe.batch / accelerator.num_processes)
        seeds = [
            (self._seed, self.steps, accelerator.process_index * per_process + n)
            for n in range(per_process)
        ]
        with ThreadPoolExecutor(min(per_process, torch.get_num_threads())) as readers:
            samples = list(readers.map(self._crops.draw, seeds))
        torch.manual_seed(int(np.random.default_rng(seeds[0]).integers(2**31)))
        own = torch.tensor(
            float(sum(len(one.truth.boxes) for one in samples)), device=accelerator.device
        )
        animals = max(accelerator.reduce(own, "mean").item(), 1)
        self._objective.train()
        for module in self._frozen:
            module.eval()
        self.optimiser.zero_grad()
        at_once, total = max(_PIXELS_AT_ONCE // recipe.tile_px**2, 1), 0.0
        for start in range(0, per_process, at_once):
            with (
                nullcontext()
                if start + at_once >= per_process
                else accelerator.no_sync(self._distributed)
            ):
                loss = self._distributed(samples[start : start + at_once], animals, self._dtype)
                accelerator.backward(loss)
            total += loss.item()
        rate = recipe.rate * recipe.schedule(self.steps, self.total)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["share"]
        nn.utils.clip_grad_norm_(self._objective.parameters(), _MAX_GRADIENT_NORM)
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

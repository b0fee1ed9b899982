"""The paper's training: one species per batch, and a triplet loss for each clue phrase."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pytorch_metric_learning import losses, miners
from torch import Tensor
from torchvision.transforms import v2

from skyfauna.evaluate.retrieval import ranking_figures
from skyfauna.geometry import Array
from skyfauna.identify.portraits import Herd, read_portrait
from skyfauna.identify.unireid import UniReid, joined
from skyfauna.teach.train_loop import Learner

_MARGIN = 0.3  # of the triplet loss, between unit vectors. A guess: the paper gives none
_SLOWER_FROM = 15 / 20  # share of the steps after which the rate falls tenfold, from the paper
_AT_ONCE = 16  # pictures per batch in validation. A guess
_CACHE_BYTES = 3e9  # memory for cached activations. A guess
_AUGMENT = v2.Compose(
    [v2.RandomHorizontalFlip(), v2.ColorJitter(0.25, 0.25, 0.2, 0.02), v2.RandomErasing()]
)


@dataclass(frozen=True)
class Recipe:
    """The paper gives the epochs and the rate, and no batch size."""

    epochs: float = 20
    steps: int | None = None
    batch: int = 64
    rate: float = 1e-4
    views: int = 4
    """Fixed views per picture when activations are cached: one plain, and the rest augmented."""

    def total_steps(self, herds: Sequence[Herd]) -> int:
        pictures = sum(len(herd.files) for herd in herds)
        return self.steps or max(round(self.epochs * pictures / self.batch), 1)


class Activations:
    """A cache of the frozen layers' output for each view of a picture, while memory allows."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, int], Tensor] = {}

    def of(self, network: UniReid, views: Sequence[tuple[str, int]]) -> Tensor:
        if not network.frozen_layers:
            return network.early([_view(*view) for view in views])
        made = {}
        if new := list(dict.fromkeys(view for view in views if view not in self._kept)):
            tokens = network.early([_view(*view) for view in new]).half().cpu()
            made = dict(zip(new, tokens, strict=True))
            if len(self._kept) * tokens[0].nbytes < _CACHE_BYTES:
                self._kept |= made
        rows = [made[view] if view in made else self._kept[view] for view in views]
        return torch.stack(rows).to(network.generator.vectors)


def _view(file: str, number: int) -> Array:
    """A repeatable augmentation of a picture. Number 0 is the picture unchanged."""
    rgb = read_portrait(file)
    if not number:
        return rgb
    with torch.random.fork_rng([]):
        torch.manual_seed(number + int(rgb.sum()))
        return _AUGMENT(torch.from_numpy(rgb).permute(2, 0, 1)).permute(1, 2, 0).numpy().copy()


class UniReidLearner(Learner):
    def __init__(
        self,
        network: UniReid,
        herds: Sequence[Herd],
        clues: Mapping[str, Sequence[str]],
        recipe: Recipe,
        seed: int,
        activations: Activations | None = None,
    ) -> None:
        self._network, self._herds, self._recipe, self._seed = network, herds, recipe, seed
        self._phrases = {species: network.backbone.read(own) for species, own in clues.items()}
        self._activations = activations or Activations()
        self._loss, self._hardest = losses.TripletMarginLoss(_MARGIN), miners.BatchHardMiner()
        self.weights = self.state = {name: one.data for name, one in network.learning().items()}
        self.optimiser = torch.optim.AdamW(network.learning().values(), fused=True)
        self.steps, self.total = 0, recipe.total_steps(herds)

    def advance(self) -> float:
        rng, network = np.random.default_rng((self._seed, self.steps)), self._network
        herd = self._herds[int(rng.integers(len(self._herds)))]
        files, individuals = _batch(herd, self._recipe.batch, rng)
        kinds = self._recipe.views if network.frozen_layers else 2**31
        views = zip(files, rng.integers(kinds, size=len(files)).tolist(), strict=True)
        early = self._activations.of(network, list(views))
        features = network(early, self._prompts(herd, rng), self._phrases[herd.species])
        labels = torch.tensor(individuals, device=features.device)
        each = (self._loss(one, labels, self._hardest(one, labels)) for one in features.unbind(1))
        loss = torch.stack(list(each)).sum()  # equation 5
        late = self.steps >= _SLOWER_FROM * self.total
        self.optimiser.param_groups[0]["lr"] = self._recipe.rate / (10 if late else 1)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.steps += 1
        return loss.item()

    def _prompts(self, herd: Herd, rng: np.random.Generator) -> Tensor:
        return self._network.prompts([*map(read_portrait, herd.triplet(rng))])

    @torch.no_grad()
    def figures(self, herd: Herd) -> dict[str, float]:
        """mAP and CMC of the herd's last pictures against its first, which give the triplet."""
        gallery, queries = herd.halves()
        prompts = self._prompts(gallery, np.random.default_rng(self._seed))
        views = [(file, 0) for file in gallery.files + queries.files]
        batches = (
            self._activations.of(self._network, views[start : start + _AT_ONCE])
            for start in range(0, len(views), _AT_ONCE)
        )
        phrases = self._phrases[herd.species]
        vectors = np.vstack([joined(self._network(one, prompts, phrases)) for one in batches])
        known, asked = np.split(vectors, 2)
        return ranking_figures(asked @ known.T, queries.names, gallery.names)

    def write(self, folder: Path) -> None:
        self._network.save(folder)


def _batch(herd: Herd, size: int, rng: np.random.Generator) -> tuple[list[str], list[int]]:
    """Up to four pictures each of as many individuals as fill it, and of two at least."""
    files: list[str] = []
    individuals: list[int] = []
    pictures = [own for own in herd.pictures.values() if len(own) > 1]
    for count, number in enumerate(rng.permutation(len(pictures))):
        if count >= 2 and len(files) >= size:
            break
        drawn = rng.permutation(pictures[number])[:4].tolist()
        files, individuals = files + drawn, individuals + [int(number)] * len(drawn)
    return files, individuals

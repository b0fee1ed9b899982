"""Training hyperparameters: the paper's, or a reduced set for a computer with no GPU."""

import math
from dataclasses import dataclass, replace

from skyfauna.settings import TrainSettings

SMALL, SWIN = "small", "swin"
# Shares of the run at which the learning rate falls tenfold. The paper gives none, so these are
# MM-Grounding-DINO's.
_DECAY_AT = 19 / 30, 26 / 30


@dataclass(frozen=True)
class Recipe:
    """The defaults are from the paper's section 6.3 and table 10, or else from mmdet."""

    tile_px: int = 1024
    animal_px: float | None = None
    """The length that animals are scaled to. None keeps the imagery's own resolution."""
    batch: int = 16
    rate: float = 4e-5
    """The learning rate."""
    backbone_rate: float = 0.1
    """The backbone's learning rate, as a share of `rate`. BERT's is always a tenth."""
    warm_up: int = 1000
    """In steps."""
    epochs: float = 20
    steps: int | None = None
    denoising: int = 100
    """About how many denoising queries there are per image."""
    freeze: tuple[str, ...] = ()

    def total_steps(self, tiles: int) -> int:
        return self.steps or math.ceil(self.epochs * tiles / self.batch)

    def schedule(self, step: int, total: int) -> float:
        """The factor on the learning rate. Warm-up takes at most a tenth of a short run."""
        warming = min(0.1 + 0.9 * step / max(min(self.warm_up, total / 10), 1), 1)
        return float(warming * 0.1 ** sum(step >= drop * total for drop in _DECAY_AT))


# For `--start small`. Guesses, whose result benchmarks/train_openwildlife.sh measures.
_REDUCED = Recipe(
    tile_px=192,
    animal_px=30,
    batch=8,
    rate=6e-4,
    backbone_rate=1.0,
    warm_up=100,
    steps=1600,
    denoising=30,
    freeze=("text", "stem"),
)


def recipe_for(settings: TrainSettings, reduced: bool, knows_wildlife: bool) -> Recipe:
    """`knows_wildlife` is for fine-tuning a trained model, where the paper uses 10 epochs."""
    recipe = _REDUCED if reduced else Recipe(epochs=10 if knows_wildlife else 20)
    if settings.epochs:
        recipe = replace(recipe, epochs=settings.epochs, steps=None)
    return replace(
        recipe,
        tile_px=settings.tile or recipe.tile_px,
        batch=settings.batch or recipe.batch,
        rate=settings.rate or recipe.rate,
        steps=settings.steps or recipe.steps,
        freeze=settings.freeze + (() if "none" in settings.freeze else recipe.freeze),
    )

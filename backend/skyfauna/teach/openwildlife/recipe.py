"""How the network is trained: as in the paper, or reduced for a computer with no GPU."""

import math
from dataclasses import dataclass, replace

from skyfauna.settings import TrainSettings

SMALL, SWIN = "small", "swin"
_DROPS = 19 / 30, 26 / 30  # of the run. The paper gives none, so these are MM-Grounding-DINO's


@dataclass(frozen=True)
class Recipe:
    """The defaults are those of the paper's section 6.3 and table 10."""

    tile_px: int = 1024
    animal_px: float | None = None
    """The size that animals are scaled to. None keeps the imagery's own pixels."""
    batch: int = 16
    rate: float = 4e-5
    backbone_rate: float = 0.1
    """As a share of the rate. BERT's is always a tenth."""
    warm_up: int = 1000
    epochs: float = 20
    steps: int | None = None
    denoising: int = 100
    freeze: tuple[str, ...] = ()

    def total_steps(self, tiles: int) -> int:
        return self.steps or math.ceil(self.epochs * tiles / self.batch)

    def schedule(self, step: int, total: int) -> float:
        """A share of the rate. A short run gives at most a tenth of itself to warming up."""
        warming = min(0.1 + 0.9 * step / max(min(self.warm_up, total / 10), 1), 1)
        return float(warming * 0.1 ** sum(step >= drop * total for drop in _DROPS))


_REDUCED = Recipe(192, 30, 8, 6e-4, 1.0, 100, steps=1600, denoising=30, freeze=("text", "stem"))


def recipe_for(settings: TrainSettings, reduced: bool, knows_wildlife: bool) -> Recipe:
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

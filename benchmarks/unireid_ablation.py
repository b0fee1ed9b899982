"""The paper's table 2, on species left out of training, at a size that one core can afford."""

import time

import numpy as np
import torch
from common import IDENTITIES, data, machine

from skyfauna.events import QUIET
from skyfauna.identify.backbone import Backbone
from skyfauna.identify.portraits import Herd, read_gallery
from skyfauna.identify.unireid import Design, UniReid
from skyfauna.species import clues_in_table
from skyfauna.teach.unireid.trainer import Activations, Recipe, UniReidLearner

SIDE_PX, LAYERS = 112, 2
RECIPE = Recipe(steps=100, batch=16, views=2)
GROUPS = ("cattle-overhead", "cattle-faces"), ("zebra", "koi", "nyala")
VARIANTS = {
    "frozen backbone": ("none", False),
    "static prompts": ("static", False),
    "adaptive prompts": ("adaptive", False),
    "full model": ("adaptive", True),
}


def herd_of(name: str) -> Herd:
    """Only the pictures that the protocol uses, so that each is encoded once."""
    first, last = Herd(IDENTITIES[name], read_gallery(data("identities", name))).halves()
    return Herd(first.species, {k: own + last.pictures[k] for k, own in first.pictures.items()})


def main() -> None:
    herds = {name: herd_of(name) for name in IDENTITIES}
    clues = {species: clues_in_table(species) for species in IDENTITIES.values()}
    backbone, activations = Backbone("clip", SIDE_PX, QUIET), Activations()
    norms = backbone.norms(backbone.depth - LAYERS)
    published = [{k: v.clone() for k, v in norm.state_dict().items()} for norm in norms]
    print(machine())
    for variant, (prompts, attention) in VARIANTS.items():
        start, figures = time.monotonic(), {}
        for seen, unseen in (GROUPS, GROUPS[::-1]):
            for norm, weights in zip(norms, published, strict=True):
                norm.load_state_dict(weights)
            torch.manual_seed(0)
            network = UniReid(Design("clip", SIDE_PX, LAYERS, prompts, attention), backbone)
            learner = UniReidLearner(
                network, [herds[name] for name in seen], clues, RECIPE, 0, activations
            )
            losses = [learner.advance() for _ in range(learner.total * (prompts != "none"))]
            if losses:
                print(f"  loss {np.mean(losses[:20]):.3f} to {np.mean(losses[-20:]):.3f}")
            figures |= {name: learner.figures(herds[name]) for name in unseen}
        table = 100 * np.array([[figures[name][k] for k in ("cmc1", "map")] for name in herds])
        cells = [f"{name} {a:.1f} / {b:.1f}" for name, (a, b) in zip(herds, table, strict=True)]
        mean = "mean {:.1f} / {:.1f}".format(*table.mean(0))
        print(variant, *cells, mean, f"{time.monotonic() - start:.0f} s", sep=" | ", flush=True)


if __name__ == "__main__":
    main()

"""UniReID at a size for one core, scored on species that it never saw. Give a folder for it.

It trains only on sets whose licences allow shipped weights. Each set's model is saved under the
set's name, for `identifying.py accuracy FOLDER`.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from common import IDENTITIES, data, machine
from identities import reported

from skyfauna.events import QUIET
from skyfauna.identify.backbone import Backbone
from skyfauna.identify.portraits import Herd, read_gallery
from skyfauna.identify.unireid import Design, UniReid
from skyfauna.species import clues_in_table
from skyfauna.teach.unireid.trainer import Activations, Recipe, UniReidLearner

BACKBONE, SIDE_PX, LAYERS = "dinov2", 154, 2
RECIPE = Recipe(batch=32, views=2)
SCORED_BY = {"zebra": [name for name in IDENTITIES if name != "zebra"], "koi": ["zebra"]}
VARIANTS = {
    # prompts, attention, trained
    "frozen backbone": ("none", False, False),
    "full model, untrained": ("adaptive", True, False),
    "full model": ("adaptive", True, True),
}


def herd_of(name: str) -> Herd:
    """Only the pictures that the protocol uses, so that each is encoded once."""
    first, last = reported(name).gallery, reported(name).queries
    return Herd(first.species, {k: own + last.pictures[k] for k, own in first.pictures.items()})


def main(folder: Path) -> None:
    clues = {species: clues_in_table(species) for species in IDENTITIES.values()}
    backbone, exact = Backbone(BACKBONE, SIDE_PX, QUIET), Activations()
    norms = backbone.norms(backbone.depth - LAYERS)
    published = [{k: v.clone() for k, v in norm.state_dict().items()} for norm in norms]
    for variant, (prompts, attention, trained) in VARIANTS.items():
        start, figures = time.process_time(), {}
        for seen, unseen in SCORED_BY.items():
            for norm, weights in zip(norms, published, strict=True):
                norm.load_state_dict(weights)
            torch.manual_seed(0)
            network = UniReid(Design(BACKBONE, SIDE_PX, LAYERS, prompts, attention), backbone)
            herd = Herd(IDENTITIES[seen], read_gallery(data("identities", seen)))
            learner = UniReidLearner(network, [herd], clues, RECIPE, 0)
            if losses := [learner.advance() for _ in range(learner.total * trained)]:
                first, last = np.mean(losses[:20]), np.mean(losses[-20:])
                print(f"  {seen}: {len(losses)} steps, loss {first:.3f} to {last:.3f}")
                for name in unseen:
                    (folder / name).mkdir(parents=True, exist_ok=True)
                    learner.write(folder / name)
            # Training may be in bf16. A saved model runs in fp32, so it is scored in that.
            scorer = UniReidLearner(network.eval(), [herd], clues, RECIPE, 0, exact)
            figures |= {name: scorer.figures(herd_of(name)) for name in unseen}
        table = 100 * np.array([[figures[name][k] for k in ("cmc1", "map")] for name in IDENTITIES])
        cells = [f"{k} {a:.1f} / {b:.1f}" for k, (a, b) in zip(IDENTITIES, table, strict=True)]
        mean, took = "mean {:.1f} / {:.1f}".format(*table.mean(0)), time.process_time() - start
        print(variant, *cells, mean, f"{took:.0f} s of CPU", sep=" | ", flush=True)


if __name__ == "__main__":
    print(machine())
    main(Path(sys.argv[1]))

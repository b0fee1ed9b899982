"""UniReID's training, from folders of individuals to the saved model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from skyfauna.descriptions import clues_of
from skyfauna.detect.folder import CARD
from skyfauna.errors import UserError
from skyfauna.events import Findings, Reporter, counted, track
from skyfauna.files import Location
from skyfauna.hub import runtime
from skyfauna.identify.backbone import NAMED, Backbone
from skyfauna.identify.portraits import Herd, read_herds
from skyfauna.identify.unireid import DESIGN, Design, UniReid
from skyfauna.imagery.photo import Photo
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import LabelSettings, TrainSettings
from skyfauna.teach import train_loop
from skyfauna.teach.model_folder import write_card
from skyfauna.teach.unireid.trainer import Recipe, UniReidLearner

_HELD_OUT = 0.15  # share of each species' individuals kept for validation. A guess
_MOST_HELD_OUT = 50  # individuals per species. A guess


def train_unireid(
    labels: Sequence[Location],
    folder: Path,
    validation: Sequence[Location],
    training: TrainSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> Findings:
    check_output(folder / DESIGN, ())
    if (folder / CARD).exists() and not (folder / DESIGN).exists():
        raise UserError(f"{folder} has a {CARD} of its own, which would be lost. Choose another.")
    fitting, checking = _herds(labels), _herds(validation)
    if not checking:
        fitting, checking = _split(fitting, labels[0])
    files = [file for herd in fitting + checking for file in herd.files]
    for file in track(files, len(files), "Checking pictures", reporter):
        Photo(file).decode(32)  # a bad file fails now, and not hours into the run
    clues = clues_of(list(dict.fromkeys(herd.species for herd in fitting + checking)), training)

    start = training.start or Design.backbone
    start = start if start in NAMED else str(Path(start).resolve())
    design = Design(start, training.tile or Design.side_px, training.layers)
    given = {name: getattr(training, name) for name in ("epochs", "steps", "batch", "rate")}
    recipe = Recipe(**{name: value for name, value in given.items() if value})
    backbone = Backbone(start, design.side_px, reporter)
    torch.manual_seed(labelling.seed)
    network = UniReid(design, backbone).to(runtime(labelling.device)[0])
    learner = UniReidLearner(network, fitting, clues, recipe, labelling.seed)

    def validate() -> dict[str, float]:
        return {f"mAP of {herd.species}": learner.figures(herd)["map"] for herd in checking}

    job = repr(
        (design, recipe, clues, labelling.seed, [(h.species, len(h.files)) for h in fitting])
    )
    train_loop.train(learner, validate, folder, job, training.patience, reporter)
    expected = {herd.species: learner.figures(herd) for herd in checking}
    individuals = sum(len(herd.pictures) for herd in fitting)
    facts = [
        f"Trained on {Path(start).name} for {counted(learner.steps, 'step')} on "
        f"{counted(individuals, 'individual')} of {len(fitting)} species.",
        *(
            f"On held-out individuals of {species}: mAP {one['map']:.2f}, CMC-1 {one['cmc1']:.2f}, "
            f"CMC-5 {one['cmc5']:.2f}."
            for species, one in expected.items()
        ),
    ]
    with replacing(folder / DESIGN) as scratch:
        learner.write(scratch.parent)
        write_card(scratch.parent, "unireid", "--unireid", facts)
    train_loop.remove_checkpoint(folder)
    return facts, {"steps": learner.steps, "expected": expected}


def _herds(sources: Sequence[Location]) -> list[Herd]:
    """Individuals with one picture can be neither learnt from nor scored."""
    herds = [
        replace(herd, pictures={name: own for name, own in herd.pictures.items() if len(own) > 1})
        for herd in read_herds(sources)
    ]
    usable = [herd for herd in herds if len(herd.pictures) > 1]
    if sources and not usable:
        raise UserError(
            f"{sources[0]} needs two individuals with two pictures each: in one subfolder per "
            "individual, or in files named ID_Cam_Frame."
        )
    return usable


def _split(herds: Sequence[Herd], source: Location) -> tuple[list[Herd], list[Herd]]:
    fitting, checking = [], []
    for herd in herds:
        items = list(herd.pictures.items())
        held = min(max(round(_HELD_OUT * len(items)), 2), _MOST_HELD_OUT) * (len(items) >= 4)
        fitting.append(replace(herd, pictures=dict(items[: len(items) - held])))
        checking += [replace(herd, pictures=dict(items[-held:]))] if held else []
    if not checking:
        raise UserError(f"{source} has too few individuals to hold two out. Give --validation.")
    return fitting, checking

"""The detector that the settings name."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from skyfauna.detect.folder import DESCRIPTION, SPOTTER_WEIGHTS, read_description
from skyfauna.detect.interface import Detector
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.probe import Probed
from skyfauna.detect.spotter import Spotter
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.hub import MODELS, fetch
from skyfauna.settings import DetectSettings
from skyfauna.species import Species, species_to_find


def load_detector(settings: DetectSettings, reporter: Reporter) -> Detector:
    folder = None if settings.model == "owlvit" else _folder(settings.model)
    if folder and (folder / DESCRIPTION).exists():
        return _taught(folder, settings, reporter)
    if folder:
        _check_owlvit(folder)
    return OwlVit(
        species_to_find(settings.find, settings.length), settings.device, reporter, folder
    )


def starting_weights(start: str, reporter: Reporter) -> Path:
    """The file from which a spotter's training begins."""
    if start == "imagenet":
        return fetch(start, reporter) / "model.safetensors"
    if not (weights := _folder(start) / SPOTTER_WEIGHTS).is_file():
        raise UserError(f"--start {start} is not spotter, imagenet or a folder with a spotter.")
    return weights


def base_of_probe(base: Mapping[str, Any], device: str, reporter: Reporter) -> OwlVit:
    species = [Species(**one | {"looks_like": tuple(one["looks_like"])}) for one in base["species"]]
    detector = OwlVit(species, device, reporter)
    detector.pixel_scale, detector.knows_size = float(base["pixel_scale"]), bool(base["knows_size"])
    return detector


def _folder(model: str) -> Path:
    return MODELS / model if model == "spotter" else Path(model)


def _taught(folder: Path, settings: DetectSettings, reporter: Reporter) -> Detector:
    description = read_description(folder)
    spotter = Spotter(folder, description, settings.device, next(iter(settings.length), None))
    if description.kind == "spotter":
        return spotter
    try:
        base = base_of_probe(description.base or {}, settings.device, reporter)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / DESCRIPTION} is damaged: {error!r}.") from error
    return Probed(folder, description, base, spotter if description.kind == "combined" else None)


def _check_owlvit(folder: Path) -> None:
    try:
        kind = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"--model {folder} is neither owlvit, spotter nor a model folder."
        ) from error
    if kind != "owlvit":
        raise UserError(f"{folder} holds a model of type {kind!r}, which is not supported.")
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
        raise UserError(f"{folder} has no tokenizer. Save the model's processor there too.")

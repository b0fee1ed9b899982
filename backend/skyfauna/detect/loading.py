"""The detector that the settings name."""

import json
from pathlib import Path

from skyfauna.detect.interface import Detector
from skyfauna.detect.owlvit import OwlVit
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.settings import DetectSettings
from skyfauna.species import species_to_find


def load_detector(settings: DetectSettings, reporter: Reporter) -> Detector:
    folder = None if settings.model == "owlvit" else _owlvit_folder(Path(settings.model))
    species = species_to_find(settings.find, settings.length)
    return OwlVit(species, settings.device, reporter, folder)


def _owlvit_folder(folder: Path) -> Path:
    try:
        kind = json.loads((folder / "config.json").read_bytes())["model_type"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"--model {folder} is neither owlvit nor a model folder.") from error
    if kind != "owlvit":
        raise UserError(f"{folder} holds a model of type {kind!r}, which is not supported.")
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
        raise UserError(f"{folder} has no tokenizer. Save the model's processor there too.")
    return folder

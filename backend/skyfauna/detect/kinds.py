"""The detector that the settings name."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skyfauna.describing import descriptions_of
from skyfauna.detect.folder import (
    DESCRIPTION,
    KINDS,
    SPOTTER_WEIGHTS,
    Description,
    read_description,
)
from skyfauna.detect.general import General
from skyfauna.detect.interface import Detector
from skyfauna.detect.openwildlife import OpenWildlife, as_published
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.probe import Probed
from skyfauna.detect.spotter import Spotter
from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.files import within_limit
from skyfauna.hub import MODELS, SHIPPED, fetch, imported_models, registry
from skyfauna.settings import DetectSettings
from skyfauna.species import Species, is_animal, look_up, species_to_find

_KIND_OF_TYPE = {"owlvit": "owlvit", "owlv2": "owlv2", "mm-grounding-dino": "openwildlife"}


def load_detector(settings: DetectSettings, reporter: Reporter) -> Detector:
    things = [name for name in settings.find if not is_animal(name)]
    if settings.model == "general" and things:
        reporter.note(f"The general model finds only animals, so owlvit looks for {some(things)}.")
        settings = replace(settings, model="owlvit")
    # A text model that is asked for by name is fetched only when it first runs.
    by_name = _LOADERS.get(settings.model) is _text_model
    folder = Path() if by_name else model_folder(settings.model, reporter)
    load = _LOADERS[settings.model if by_name else kind_of(folder)]
    described = settings.describe or settings.describe_with or settings.captions == "sentence"
    if described and load is not _openwildlife:
        raise UserError(f"--model {settings.model} reads no descriptions. Only openwildlife does.")
    return load(folder, settings, reporter)


def model_folder(model: str, reporter: Reporter) -> Path:
    """Of a shipped, imported or downloadable model by its name, or of any other by its path."""
    if model in SHIPPED:
        return MODELS / model
    if imported := imported_models().get(model):
        return imported
    if model == "mm-grounding-dino":
        return fetch(model, reporter)
    if model == "openwildlife" and not Path(model).is_dir():
        raise UserError(
            "The OpenWildlife authors' weights are not imported yet. Download their epoch_20.pth "
            f"({registry()[model]['source']}), and run: skyfauna models import epoch_20.pth"
        )
    return Path(model)


def kind_of(folder: Path) -> str:
    if (folder / DESCRIPTION).exists():
        return read_description(folder).kind
    try:
        config = json.loads(within_limit(folder / "config.json", 1).read_bytes())
        kind = str(config["model_type"])
    except (UserError, OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise UserError(
            f"{folder} is neither a model folder nor a name that `skyfauna models` lists."
        ) from error
    if kind not in _KIND_OF_TYPE:
        raise UserError(f"{folder} holds a model of type {kind!r}, which is not supported.")
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json", "vocab.txt")):
        raise UserError(f"{folder} has no tokenizer. Save the model's processor there too.")
    return _KIND_OF_TYPE[kind]


def grounding_description(folder: Path) -> Description:
    return read_description(folder) if (folder / DESCRIPTION).exists() else as_published()


def starting_weights(start: str, reporter: Reporter) -> Path:
    """The file from which a spotter's training begins."""
    if start == "imagenet":
        return fetch(start, reporter) / "model.safetensors"
    if (
        start in ("openwildlife", "mm-grounding-dino")
        or not (weights := model_folder(start, reporter) / SPOTTER_WEIGHTS).is_file()
    ):
        raise UserError(
            f"--start {start} is not general, spotter, imagenet or a folder with a spotter."
        )
    return weights


def base_of_probe(base: Mapping[str, Any], device: str, reporter: Reporter) -> OwlVit:
    species = [Species(**one | {"looks_like": tuple(one["looks_like"])}) for one in base["species"]]
    detector = OwlVit(species, device, reporter)
    detector.pixel_scale, detector.knows_size = float(base["pixel_scale"]), bool(base["knows_size"])
    return detector


def _text_model(folder: Path, settings: DetectSettings, reporter: Reporter) -> Detector:
    species = species_to_find(settings.find, settings.length)
    if settings.model in _LOADERS:
        return OwlVit(species, settings.device, reporter, None, settings.model)
    return OwlVit(species, settings.device, reporter, folder, kind_of(folder))


def _general(folder: Path, settings: DetectSettings, reporter: Reporter) -> Detector:
    return General(folder, read_description(folder), settings, reporter)


def _spotter(folder: Path, settings: DetectSettings, reporter: Reporter) -> Spotter:
    length_m = next(iter(settings.length), None)
    return Spotter(folder, read_description(folder), settings.device, length_m)


def _probed(folder: Path, settings: DetectSettings, reporter: Reporter) -> Detector:
    description = read_description(folder)
    try:
        base = base_of_probe(description.base or {}, settings.device, reporter)
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / DESCRIPTION} is damaged: {error!r}.") from error
    has_spotter = SPOTTER_WEIGHTS in KINDS[description.kind]
    spotter = _spotter(folder, settings, reporter) if has_spotter else None
    return Probed(folder, description, base, spotter)


def _openwildlife(folder: Path, settings: DetectSettings, reporter: Reporter) -> Detector:
    description = grounding_description(folder)
    if settings.find or not description.classes:
        species = species_to_find(settings.find, settings.length)
    else:
        species = [look_up(name) for name in description.classes]
    names = [one.label for one in species]
    try:
        learnt = dict((description.base or {}).get("descriptions") or {})
        said = descriptions_of(names, settings, learnt, reporter)
        detector = OpenWildlife(
            folder, description, species, said, settings.device, next(iter(settings.length), None)
        )
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{folder / DESCRIPTION} is damaged: {error!r}.") from error
    detector.name = settings.model if settings.model in registry() else detector.name
    return detector


_LOADERS: dict[str, Callable[[Path, DetectSettings, Reporter], Detector]] = {
    "general": _general,
    "spotter": _spotter,
    "probe": _probed,
    "combined": _probed,
    "owlvit": _text_model,
    "owlv2": _text_model,
    "openwildlife": _openwildlife,
}
"""By the kind of model. A kind that is kept in a folder of ours has its files in `KINDS`."""

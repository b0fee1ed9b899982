"""The kinds of model, and loading the one that the settings name."""

import json
from dataclasses import replace

from skyfauna.detect.folder import (
    DESCRIPTION,
    Model,
    is_download,
    model_folder,
    read_description,
    readable,
)
from skyfauna.detect.general import General
from skyfauna.detect.interface import Detector
from skyfauna.detect.openwildlife import OpenWildlife
from skyfauna.detect.owlvit import OwlV2, OwlVit
from skyfauna.detect.probe import Combined, Probed
from skyfauna.detect.spotter import Spotter
from skyfauna.errors import UserError
from skyfauna.events import Reporter, some
from skyfauna.files import within_limit
from skyfauna.hub import registry
from skyfauna.settings import DetectSettings
from skyfauna.species import is_animal

KINDS: dict[str, type[Model]] = {
    one.kind: one for one in (General, Spotter, Probed, Combined, OwlVit, OwlV2, OpenWildlife)
}


def load_detector(settings: DetectSettings, reporter: Reporter) -> Detector:
    things = [name for name in settings.find if not is_animal(name)]
    if things and (other := registry().get(settings.model, {}).get("for_other_things")):
        reporter.note(
            f"The {settings.model} model finds only animals, so {other} looks for {some(things)}."
        )
        settings = replace(settings, model=other)
    kind = kind_of(settings.model, reporter)
    described = settings.describe or settings.describe_with or settings.captions == "sentence"
    if described and not kind.reads_descriptions:
        raise UserError(f"--model {settings.model} reads no descriptions. Only openwildlife does.")
    return kind.open(settings, reporter)


def kind_of(model: str, reporter: Reporter) -> type[Model]:
    """The class for a model's name or folder, found without downloading anything."""
    if is_download(model):
        return KINDS[registry()[model]["kind"]]
    folder = model_folder(model, reporter)
    if (folder / DESCRIPTION).exists():
        with readable(folder / DESCRIPTION):
            return KINDS[read_description(folder).kind]
    try:
        model_type = json.loads(within_limit(folder / "config.json", 1).read_bytes())["model_type"]
    except (UserError, OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise UserError(
            f"{folder} is neither a model folder nor a name that `skyfauna models` lists."
        ) from error
    kind = next((one for one in KINDS.values() if one.model_type == str(model_type)), None)
    if not kind:
        raise UserError(f"{folder} holds a model of type {model_type!r}, which is not supported.")
    if not any((folder / name).exists() for name in ("tokenizer.json", "vocab.json", "vocab.txt")):
        raise UserError(f"{folder} has no tokenizer. Save the model's processor there too.")
    return kind

"""A model's folder: model.json, safetensors weights and a model card, with no executable code."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import safetensors.numpy

from skyfauna.detect.interface import Detector
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.files import hash_of_files, within_limit
from skyfauna.hub import MODELS, fetch, imported_models, registry
from skyfauna.settings import DetectSettings
from skyfauna.species import Species

FORMAT_VERSION = 1
DESCRIPTION, CARD, TAUGHT_ON = "model.json", "README.md", "taught-on.json"
_SIZE_RANGE = 2.0  # factor above and below the typical length that a model covers. A guess


@dataclass(frozen=True)
class Description:
    """The contents of model.json."""

    kind: str
    classes: list[str]
    length_px: float
    """The typical box's longer side in the labelled imagery."""
    gsd_m: float | None
    """That imagery's ground sample distance, if it was known."""
    threshold: float
    calibration: tuple[float, float]
    """Platt scaling's slope and offset, on the log odds of the raw score."""
    expected: dict[str, dict[str, float]] = field(default_factory=dict)
    """Accuracy on held-out labels, by data set."""
    base: dict[str, Any] | None = None
    """For a probe, the text model's settings. For openwildlife, the tile size and zoom."""

    def text(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"

    def species(self, length_m: float | None = None) -> Species:
        """The range of body lengths that it was trained on, or the range around `length_m`."""
        length_m = length_m or self.length_px * (self.gsd_m or 0)
        sizes = length_m / _SIZE_RANGE, length_m * _SIZE_RANGE
        return Species(next(iter(self.classes), "animal"), *sizes, speed_m_s=0, looks_like=())


class Model(Detector):
    """A kind of model that `--model` can name. Each subclass is listed in `kinds.KINDS`."""

    kind: ClassVar[str]
    """The kind's name in model.json and in the registry."""
    model_type: ClassVar[str | None] = None
    """Its `model_type` in the config.json of a folder saved by transformers."""
    weights: ClassVar[tuple[str, ...]] = ()
    """The names of its weight files in a folder saved by Skyfauna."""
    reads_descriptions: ClassVar[bool] = False

    @classmethod
    def open(cls, settings: DetectSettings, reporter: Reporter) -> Self:
        folder = model_folder(settings.model, reporter)
        with readable(folder / DESCRIPTION):
            return cls(folder, settings, reporter)

    def __init__(self, folder: Path, settings: DetectSettings, reporter: Reporter) -> None:
        self.folder, self.device, self.reporter = folder, settings.device, reporter
        self.description = described = self.describe(folder)
        if self.has_own_classes and not described.classes:
            raise ValueError("it names no classes")
        self.name, self.labels, self.threshold = folder.name, described.classes, described.threshold
        files = [folder / name for name in self.weights]
        self.model_hash = self.cache_key = hash_of_files(described.text(), files)

    @classmethod
    def describe(cls, folder: Path) -> Description:
        return read_description(folder)


def model_folder(model: str, reporter: Reporter) -> Path:
    """The folder for a model's name or path. A registry model is downloaded if necessary."""
    entry = registry().get(model, {})
    if entry.get("shipped"):
        return MODELS / model
    if imported := imported_models().get(model):
        return imported
    if is_download(model):
        return fetch(model, reporter)
    if "source" in entry and not Path(model).is_dir():
        raise UserError(
            "The OpenWildlife authors' weights are not imported yet. Download their epoch_20.pth "
            f"({entry['source']}), and run: skyfauna models import epoch_20.pth"
        )
    return Path(model)


def is_download(model: str) -> bool:
    return {"kind", "repo"} <= set(registry().get(model, ()))


@contextmanager
def readable(file: Path) -> Iterator[None]:
    """Report a missing or mistyped value as damage to this file."""
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise UserError(f"{file} is damaged: {error!r}.") from error


@contextmanager
def weights_of(owner: str, file: Path) -> Iterator[None]:
    """Report any failure to load this file of weights as an error that names it."""
    faults = OSError, LookupError, RuntimeError, TypeError, ValueError, safetensors.SafetensorError
    try:
        yield
    except faults as error:
        raise UserError(f"{file} is missing or damaged, or is not {owner}'s weights.") from error


def save_arrays(owner: object, dtype: type, path: Path) -> None:
    arrays = {name: value.astype(dtype, order="C") for name, value in vars(owner).items()}
    path.write_bytes(safetensors.numpy.save(arrays))


def read_description(folder: Path) -> Description:
    with readable(folder / DESCRIPTION):
        values = json.loads(within_limit(folder / DESCRIPTION, 1).read_bytes())
        if values.pop("format") > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer Skyfauna. Upgrade to use it.")
        description = Description(**values)
        slope, _ = map(float, description.calibration)
        if min(slope, description.length_px, description.gsd_m or 1) <= 0:
            raise ValueError("a value is out of range")
    return description


def taught_on(model: str) -> dict[str, Any]:
    """The training boxes, by each image's content hash. Empty if the model records none."""
    folder = imported_models().get(model, Path(model))
    if not (folder / TAUGHT_ON).exists():
        return {}
    with readable(folder / TAUGHT_ON):
        return dict(json.loads(within_limit(folder / TAUGHT_ON, 200).read_bytes()))

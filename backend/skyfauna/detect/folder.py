"""A taught model's folder: model.json, safetensors weights and a card. Nothing in it can run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from skyfauna.errors import UserError
from skyfauna.files import hash_of_files, within_limit
from skyfauna.hub import imported_models

FORMAT_VERSION = 1
DESCRIPTION, CARD, TAUGHT_ON = "model.json", "README.md", "taught-on.json"
SPOTTER_WEIGHTS, PROBE_WEIGHTS = "spotter.safetensors", "probe.safetensors"
VERIFIER_WEIGHTS = "verifier.safetensors"
GROUNDING_WEIGHTS = "model.safetensors", "config.json"
KINDS = {
    "general": (SPOTTER_WEIGHTS, VERIFIER_WEIGHTS),
    "spotter": (SPOTTER_WEIGHTS,),
    "probe": (PROBE_WEIGHTS,),
    "combined": (SPOTTER_WEIGHTS, PROBE_WEIGHTS),
    "openwildlife": GROUNDING_WEIGHTS,
}
SPOTTER_ANIMAL_PX = 30


@dataclass(frozen=True)
class Description:
    kind: str
    classes: list[str]
    length_px: float
    """The typical box's longer side in the labelled imagery."""
    gsd_m: float | None
    """That imagery's ground resolution, if it was known."""
    threshold: float
    calibration: tuple[float, float]
    """Slope and offset, on the log odds of the raw score."""
    expected: dict[str, dict[str, float]] = field(default_factory=dict)
    """Figures on held-out labels, by data set."""
    base: dict[str, Any] | None = None
    """For a probe, how the text model is asked for its boxes. For openwildlife, tile and zoom."""

    def text(self) -> str:
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"


def read_description(folder: Path) -> Description:
    try:
        values = json.loads(within_limit(folder / DESCRIPTION, 1).read_bytes())
        if values.pop("format") > FORMAT_VERSION:
            raise UserError(f"{folder} was written by a newer Skyfauna. Upgrade to use it.")
        description = Description(**values)
        slope, _ = map(float, description.calibration)
        sizes = slope, description.length_px, description.gsd_m or 1
        named = description.classes or description.kind in ("general", "openwildlife")
        if description.kind not in KINDS or not named or min(sizes) <= 0:
            raise ValueError("a value is out of range")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise UserError(f"{folder / DESCRIPTION} is damaged: {error}.") from error
    return description


def taught_on(model: str) -> dict[str, Any]:
    """Boxes by the image's content hash. Nothing for a model that does not record them."""
    folder = imported_models().get(model, Path(model))
    if not (folder / TAUGHT_ON).exists():
        return {}
    try:
        return dict(json.loads(within_limit(folder / TAUGHT_ON, 200).read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{folder / TAUGHT_ON} is damaged: {error}.") from error


def hash_of(folder: Path, description: Description) -> str:
    return hash_of_files(description.text(), [folder / name for name in KINDS[description.kind]])

"""Settings for making models from labels."""

from dataclasses import dataclass
from typing import Any

from skyfauna.settings.base import Settings, device_option, option


def _start() -> Any:
    help = (
        "spotter (shipped, and trained on seals), imagenet (no aerial imagery), or a model folder."
    )
    return option("spotter", "Starting weights", help)


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    """What `teach` and `train` both need beside the labels."""

    gsd: float | None = option(
        None,
        "Ground resolution (m)",
        "Metres a pixel of the labelled images, if they do not record it. With it, the model "
        "adapts its zoom to imagery of other resolutions.",
        low=0.0001,
        high=100,
    )
    box_size: float | None = option(
        None,
        "Box size for points (pixels)",
        "An animal's length, for labels that are all points. Default: from the species table.",
        low=4,
        high=2000,
    )
    device: str = device_option()
    seed: int = option(0, "Random seed", "Decides which crops are drawn.", low=0)


@dataclass(frozen=True, kw_only=True)
class TeachSettings(Settings):
    """How a model is made from a few labels."""

    method: str = option(
        "auto",
        "Method",
        "probe re-scores the text model's cached boxes, in seconds. spotter fine-tunes the small "
        "fast network. auto fits both, and picks or combines them by how they do on held-out "
        "labels.",
        choices=("auto", "probe", "spotter", "combined"),
        advanced=False,
    )
    find: str | None = option(
        None,
        "Species",
        "The text prompt whose boxes the probe re-scores. Default: the reviewed survey's, or else "
        "the commonest label.",
    )
    start: str = _start()
    seconds: float = option(
        108.0, "Time allowed (s)", "Work is sampled and stopped to fit, downloads aside.", low=5
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    """How a model is made from full data sets."""

    kind: str = option("spotter", "Kind of model", "What to train.", choices=("spotter",))
    start: str = _start()
    steps: int = option(3000, "Steps", "Batches of 16 crops.", low=1, advanced=False)
    patience: int = option(
        4,
        "Patience",
        "Stop after so many validations, of ten in all, without a better result.",
        low=1,
    )

"""Settings for making models from labels."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, date_option, device_option, flag, option
from skyfauna.settings.captions import CaptionSettings, ClueSettings

_ONLY_FOR = {
    **dict.fromkeys(("epochs", "tile", "describe_with"), ("openwildlife", "unireid")),
    **dict.fromkeys(("freeze", "describe"), ("openwildlife",)),
    **dict.fromkeys(("layers", "clue"), ("unireid",)),
}


@dataclass(frozen=True, kw_only=True)
class ImportSettings(Settings):
    """Whose labels they are, and of what day."""

    reviewer: str | None = option(
        None,
        "Counted by",
        "The person whose verdicts these are. Default: whoever the file names.",
        advanced=False,
    )
    date: tuple[str, ...] = date_option()


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    """What `teach` and `train` both need beside the labels."""

    imagery: Path | None = option(
        None,
        "Imagery",
        "The raster or folder that a layer of points or polygons counts in full, or where the "
        "images are that the labels name.",
        advanced=False,
    )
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
        "An animal's length, for labels that are points. Default: measured at the points.",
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
        "auto adapts the general model. spotter fine-tunes its fast network alone. probe re-scores "
        "owlvit's cached boxes, in seconds. combined averages those two.",
        choices=("auto", "probe", "spotter", "combined"),
        advanced=False,
    )
    find: str | None = option(
        None,
        "Species",
        "The text prompt whose boxes the probe re-scores. Default: the reviewed survey's, or else "
        "the commonest label.",
    )
    start: str = option(
        "general",
        "Starting weights",
        "general, spotter (trained on seals), imagenet (no aerial imagery), or a model folder.",
    )
    seconds: float = option(
        108.0, "Time allowed (s)", "Work is sampled and stopped to fit, downloads aside.", low=5
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(CaptionSettings, ClueSettings):
    """How a model is made from full data sets."""

    kind: str = option(
        "spotter",
        "Kind of model",
        "spotter is small and fast. openwildlife is the paper's detector, which reads text. "
        "unireid recognises individuals, for identify and link.",
        choices=("spotter", "openwildlife", "unireid"),
    )
    start: str | None = option(
        None,
        "Starting weights",
        "A model's name or folder. A spotter may also start from imagenet, and openwildlife from "
        "small (ResNet-18, reduced) or swin (Swin-T, full size). Default: general; or small, and "
        "with a GPU openwildlife if it is imported, else mm-grounding-dino. For unireid, the "
        "backbone: clip (the default), siglip, dinov2 or an open_clip folder.",
    )
    steps: int | None = option(
        None, "Steps", "Batches to train on. Default: from the kind and the start.", low=1
    )
    epochs: float | None = option(
        None,
        "Epochs",
        "For openwildlife and unireid: passes over the pictures, in place of steps.",
        low=0.001,
    )
    batch: int | None = option(
        None, "Batch size", "Crops a step, over all GPUs together.", low=1, high=4096
    )
    rate: float | None = option(None, "Learning rate", "After warming up.", low=1e-8, high=0.1)
    tile: int | None = option(
        None,
        "Tile size (pixels)",
        "For openwildlife and unireid: the side of the network's input.",
        low=64,
        high=2048,
    )
    layers: int | None = option(
        None,
        "Layers that learn",
        "For unireid: only the last so many take prompts, and the others' activations are cached. "
        "2, with dinov2 and a tile of 154, suits a CPU. Default: all.",
        low=1,
    )
    freeze: tuple[str, ...] = option(
        (),
        "Frozen parts",
        "For openwildlife: parts left as they are, which saves memory and time. stem is the "
        "backbone's first stage. none undoes the small model's defaults.",
        choices=("none", "text", "stem", "backbone", "encoder"),
    )
    patience: int = option(
        4,
        "Patience",
        "Stop after so many validations, of ten in all, without a better result.",
        low=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kinds in _ONLY_FOR.items():
            if self.kind not in kinds and getattr(self, name):
                raise UserError(f"{flag(name)} is for --kind {' or '.join(kinds)}.")

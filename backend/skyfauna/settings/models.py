"""Settings for making models from labels."""

from dataclasses import dataclass
from pathlib import Path

from skyfauna.errors import UserError
from skyfauna.settings.base import Settings, date_option, device_option, flag, option
from skyfauna.settings.captions import CaptionSettings, ClueSettings

# Settings of `train` that apply only to these kinds of model.
_ONLY_FOR = {
    **dict.fromkeys(("epochs", "tile", "describe_with"), ("openwildlife", "unireid")),
    **dict.fromkeys(("freeze", "describe"), ("openwildlife",)),
    **dict.fromkeys(("layers", "clue"), ("unireid",)),
}


@dataclass(frozen=True, kw_only=True)
class ImportSettings(Settings):
    """Who made the labels, and the date of the imagery."""

    reviewer: str | None = option(
        None,
        "Counted by",
        "The name of the person who made these labels. Default: the name in the file, if it has "
        "one.",
        advanced=False,
    )
    date: tuple[str, ...] = date_option()


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    """What `teach` and `train` both need beside the labels."""

    imagery: Path | None = option(
        None,
        "Imagery",
        "For a layer of points or polygons: the raster or folder of photos in which it marks "
        "every animal. For a label file: where its images are, if they are not beside it.",
        advanced=False,
    )
    gsd: float | None = option(
        None,
        "Ground resolution (m per pixel)",
        "Metres per pixel of the labelled images, if they do not record it. It lets the model "
        "work on imagery of other resolutions.",
        low=0.0001,
        high=100,
    )
    box_size: float | None = option(
        None,
        "Box size for points (pixels)",
        "For labels that are points: the length of a typical animal. Default: measured in the "
        "images.",
        low=4,
        high=2000,
    )
    device: str = device_option()
    seed: int = option(0, "Random seed", "It sets the random choice of training crops.", low=0)


@dataclass(frozen=True, kw_only=True)
class TeachSettings(Settings):
    """How a model is made from a few labels."""

    method: str = option(
        "auto",
        "Method",
        "auto adapts the whole general model, and suits most surveys. spotter fine-tunes only its "
        "fast first stage. probe learns new scores for the boxes of an earlier owlvit run, in "
        "seconds. combined averages spotter and probe.",
        choices=("auto", "probe", "spotter", "combined"),
    )
    find: str | None = option(
        None,
        "Species",
        "For probe and combined: the species name that owlvit looks for. Default: the species of "
        "the reviewed survey, or else the commonest label.",
    )
    start: str = option(
        "general",
        "Starting weights",
        "The model to start from: general, spotter (trained on seals), imagenet (not trained on "
        "aerial imagery), or a model folder.",
    )
    # The default is a tenth under the two minutes that the command promises.
    seconds: float = option(
        108.0,
        "Time allowed (s)",
        "Training stops in about this time, not counting downloads. Large images are sampled "
        "to fit.",
        low=5,
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(CaptionSettings, ClueSettings):
    """How a model is made from full data sets."""

    kind: str = option(
        "spotter",
        "Kind of model",
        "spotter is a small, fast detector. openwildlife is the detector of the OpenWildlife "
        "paper, which takes text prompts. unireid recognises individuals, for identifying and "
        "linking.",
        choices=("spotter", "openwildlife", "unireid"),
        advanced=False,
    )
    start: str | None = option(
        None,
        "Starting weights",
        "The name or folder of the model to start from. For spotter: general (the default) or "
        "imagenet. For openwildlife: small (ResNet-18, the default without a GPU) or swin "
        "(Swin-T, full size); with a GPU the default is openwildlife if you have imported it, or "
        "else mm-grounding-dino. For unireid: clip (the default), siglip, dinov2 or an open_clip "
        "folder.",
    )
    steps: int | None = option(
        None,
        "Steps",
        "The number of batches to train on. Default: it depends on the kind of model and the "
        "starting weights.",
        low=1,
    )
    epochs: float | None = option(
        None,
        "Epochs",
        "For openwildlife and unireid: the number of passes over the training pictures, in place "
        "of steps.",
        low=0.001,
    )
    batch: int | None = option(
        None, "Batch size", "Crops per step, summed over all GPUs.", low=1, high=4096
    )
    rate: float | None = option(
        None, "Learning rate", "The learning rate at the end of the warm-up.", low=1e-8, high=0.1
    )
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
        "For unireid: train prompts in only this many of the last layers, and cache the output of "
        "the others. Without a GPU, try 2, with dinov2 and a tile size of 154. Default: all.",
        low=1,
    )
    freeze: tuple[str, ...] = option(
        (),
        "Frozen parts",
        "For openwildlife: parts of the network that are not trained, which saves memory and "
        "time. stem is the backbone's first stage. none trains every part, even those that the "
        "small model freezes by default.",
        choices=("none", "text", "stem", "backbone", "encoder"),
    )
    # The default is a guess.
    patience: int = option(
        4,
        "Patience",
        "Stop early after this many validations in a row with no improvement. A full run "
        "validates ten times.",
        low=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kinds in _ONLY_FOR.items():
            if self.kind not in kinds and getattr(self, name):
                raise UserError(f"{flag(name)} works only with --kind {' or '.join(kinds)}.")

"""Every setting, with its default, range and help. The CLI and QGIS are both built from these."""

import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from skyfauna.errors import UserError


@dataclass(frozen=True)
class Option:
    """What a front end needs to offer one setting."""

    label: str
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] = ()
    advanced: bool = True

    def check(self, flag: str, value: object) -> None:
        if self.choices and value not in self.choices:
            raise UserError(f"{flag} must be one of {', '.join(self.choices)}, not {value!r}.")
        if isinstance(value, int | float):
            low = -math.inf if self.low is None else self.low
            high = math.inf if self.high is None else self.high
            if not (math.isfinite(value) and low <= value <= high):
                raise UserError(f"{flag} must be between {low:g} and {high:g}, not {value:g}.")


def option(default: Any, label: str, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"option": Option(label, help, **details)})


def _device() -> Any:
    help = "Where models run. auto prefers an NVIDIA or Apple GPU."
    return option("auto", "Device", help, choices=("auto", "cpu", "cuda", "mps"))


def _start() -> Any:
    help = (
        "spotter (shipped, and trained on seals), imagenet (no aerial imagery), or a model folder."
    )
    return option("spotter", "Starting weights", help)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Settings:
    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            for item in value if isinstance(value, tuple | list) else [value]:
                if item is not None:
                    setting.metadata["option"].check(flag(setting.name), item)

    def record(self) -> dict[str, Any]:
        """The values as stored in an output. Files are named without their folders."""
        values = asdict(self).items()
        return {name: value.name if isinstance(value, Path) else value for name, value in values}


@dataclass(frozen=True, kw_only=True)
class FootprintSettings(Settings):
    """How photos are placed on the ground."""

    log: Path | None = option(
        None,
        "Flight log",
        "CSV or GPX of camera positions, joined to the photos by name, or else by time. Its "
        "values replace the photos' tags.",
    )
    time_offset: float = option(
        0.0, "Clock offset (s)", "Seconds to add to the camera's clock to get the log's time."
    )
    dem: Path | None = option(
        None, "Elevation model", "Raster of ground elevations. Without one the ground is flat."
    )
    height: float | None = option(
        None,
        "Height above ground (m)",
        "The camera's height above the ground, for every photo, in place of tags and log.",
        low=1,
        high=10_000,
    )
    ground_elevation: float | None = option(
        None,
        "Elevation of flat ground (m)",
        "Elevation of the ground (0 for the sea), which turns an altitude into a height.",
        low=-500,
        high=9000,
    )
    takeoff_elevation: float | None = option(
        None,
        "Take-off elevation (m)",
        "Elevation of the take-off point, which relates a drone's heights to the elevation model "
        "or to the elevation of flat ground.",
        low=-500,
        high=9000,
    )
    altitude_datum: str = option(
        "auto",
        "Altitudes are above",
        "What the altitudes in tags or log are measured from. auto follows the tags and the "
        "log's column names, and otherwise takes sea level.",
        choices=("auto", "sea-level", "ellipsoid"),
    )
    ground_datum: str = option(
        "sea-level",
        "Elevations are above",
        "What the elevation model and the two elevation settings are measured from.",
        choices=("sea-level", "ellipsoid"),
    )
    geoid_height: float | None = option(
        None,
        "Geoid height (m)",
        "Height of sea level above the WGS 84 ellipsoid at the site. Needed when altitudes and "
        "elevations use different datums.",
        low=-120,
        high=120,
    )
    focal_mm: float | None = option(
        None, "Focal length (mm)", "True focal length, in place of the tags.", low=0.5, high=2000
    )
    sensor_width_mm: float | None = option(
        None,
        "Sensor width (mm)",
        "The sensor's longer side, in place of the tags.",
        low=1,
        high=300,
    )
    photo_size: str | None = option(
        None, "Photo size (pixels)", "Such as 6000x4000. Only for a flight log without its photos."
    )
    pitch: float = option(
        -90.0,
        "Camera pitch (°)",
        "For photos whose pitch is not recorded: -90 looks straight down.",
        low=-90,
        high=-10,
    )
    mount_yaw: float = option(
        0.0,
        "Camera rotation (°)",
        "For photos with no gimbal yaw: the angle from the aircraft's nose, clockwise, to the top "
        "of the sensor.",
        low=-360,
        high=360,
    )
    max_range: float | None = option(
        None,
        "Greatest range (m)",
        "Oblique views end this far from the point below the camera. Default: four times the "
        "height.",
        low=1,
    )
    occasion_gap: float = option(
        120.0,
        "Gap between occasions (min)",
        "A longer pause between photos starts a new occasion. Animals are never linked across "
        "occasions.",
        low=1,
    )
    pair: str = option(
        "auto",
        "Of paired photos, use",
        "Which of a thermal and a colour photo taken together is used. auto takes the colour one "
        "unless it is dark.",
        choices=("auto", "colour", "thermal"),
    )
    align: bool = option(
        True, "Align overlapping photos", "Correct each photo's pose by matching its neighbours."
    )


@dataclass(frozen=True, kw_only=True)
class DetectSettings(Settings):
    """What to look for, and how the imagery is read."""

    find: tuple[str, ...] = option(
        (),
        "Species",
        "What to look for, in English, such as 'harbor seal'. Several may be given.",
        advanced=False,
    )
    model: str = option(
        "owlvit",
        "Model",
        "owlvit finds what you type. spotter is fast, and knows only seals. Or a folder from "
        "teach or train, which needs no species.",
        advanced=False,
    )
    threshold: float | None = option(
        None,
        "Score threshold",
        "Keep boxes that score at least this. Default: the model's own.",
        low=0,
        high=1,
    )
    length: tuple[float, ...] = option(
        (),
        "Body length (m)",
        "Typical body length, one for all species or one each, in place of the species table.",
        low=0.02,
        high=50,
    )
    gsd: float | None = option(
        None,
        "Ground resolution (m)",
        "Metres a pixel, in place of the imagery's own figure. It sets the zoom, not positions.",
        low=0.0001,
        high=100,
    )
    tile: int | None = option(
        None,
        "Tile size (pixels)",
        "Source pixels a side for one pass of the model. Default: from resolution and body length.",
        low=32,
        high=16384,
    )
    overlap: float | None = option(
        None,
        "Tile overlap",
        "Share of a tile that its neighbour repeats. Default: a little over one body length.",
        low=0,
        high=0.75,
    )
    bands: str | None = option(
        None,
        "Raster bands",
        "Band numbers to read as red, green and blue, such as 3,2,1, or one band. Default: as "
        "the file declares.",
    )
    sensor: str = option(
        "auto",
        "Kind of imagery",
        "auto takes one-band rasters, and photos tagged as infrared, to be thermal.",
        choices=("auto", "colour", "thermal"),
    )
    area: Path | None = option(
        None, "Area of interest", "A polygon layer. Only animals inside it are reported."
    )
    points: bool = option(False, "Points, not boxes", "Give each detection as its centre point.")
    device: str = _device()
    cache: bool = option(
        True,
        "Use the result cache",
        "Reuse the model's results for tiles it has seen, so that a stopped run resumes.",
    )
    cache_mb: int = option(
        1000, "Cache limit (MB)", "The results used longest ago are dropped past this size.", low=1
    )


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    """Which images are looked at, and in what order."""

    strategy: str = option(
        "sts",
        "Strategy",
        "sts is Social Target Search: sample at random, then spread out from each hit.",
        choices=("sts", "random"),
    )
    budget: float = option(
        1.0,
        "Budget",
        "Share of the images to look at. Below 1 the count is partial.",
        low=0.0001,
        high=1,
        advanced=False,
    )
    neighbours: int = option(
        10, "Neighbours (k)", "Images sampled at once, and visited around each hit.", low=1
    )
    distance: float | None = option(
        None,
        "Neighbour distance (m)",
        "How far a neighbour may be. Default: three times the usual distance to the k-th nearest "
        "image.",
        low=0,
    )
    hit: int = option(1, "Detections for a hit", "How many make an image a hit.", low=1)
    seed: int = option(0, "Random seed", "The same seed gives the same order.", low=0)


@dataclass(frozen=True, kw_only=True)
class LinkSettings(Settings):
    """How sightings become individuals."""

    speed: float | None = option(
        None,
        "Typical speed (m/s)",
        "How fast the animals usually move while surveyed. Default: from the species table.",
        low=0,
        high=30,
    )
    appearance: bool = option(
        True,
        "Compare appearance",
        "Also compare the animals' pictures, where the photos are at hand. The first use "
        "downloads a model of 0.8 GB.",
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Settings):
    """How detections are matched to true labels."""

    threshold: float | None = option(
        None,
        "Score threshold",
        "For precision, recall, F1 and counts. Default: every detection given.",
        low=0,
        high=1,
        advanced=False,
    )
    match: str = option(
        "iou",
        "Match by",
        "iou: boxes overlap by half. centre: the detection's centre is in the true box. distance: "
        "the centres are within the matching distance.",
        choices=("iou", "centre", "distance"),
        advanced=False,
    )
    distance: float = option(
        20.0, "Matching distance (pixels)", "For matching by distance.", low=0, advanced=False
    )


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
    device: str = _device()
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
        110.0, "Time allowed (s)", "Work is sampled and stopped to fit, downloads aside.", low=5
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Settings):
    """How a model is made from full data sets."""

    kind: str = option("spotter", "Kind of model", "What to train.", choices=("spotter",))
    start: str = _start()
    steps: int = option(3000, "Steps", "Batches of 16 crops.", low=1, advanced=False)
    patience: int = option(
        6,
        "Patience",
        "Stop after so many validations, of twenty in all, without a better result.",
        low=1,
    )


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(Settings):
    """The simulated survey."""

    animals: int = option(12, "Animals", "Size of the herd.", low=0, high=40, advanced=False)
    seed: int = option(0, "Random seed", "The same seed gives the same survey.", low=0)

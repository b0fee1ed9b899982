"""Settings for finding, counting and scoring animals."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skyfauna.settings.base import Settings, date_option, device_option, option
from skyfauna.settings.captions import CaptionSettings


@dataclass(frozen=True, kw_only=True)
class DetectSettings(CaptionSettings):
    """What to look for, and how the imagery is read."""

    find: tuple[str, ...] = option(
        (),
        "Species",
        "What to look for, in English, such as 'harbor seal'. Several may be given.",
        advanced=False,
    )
    model: str = option(
        "general",
        "Model",
        "general finds any animal. owlvit is a slow text model. spotter knows seals by age class. "
        "Or another name that the models command lists, or a folder from teach or train, which "
        "needs no species.",
        advanced=False,
    )
    fast: bool = option(
        False,
        "Fast mode",
        "For the general model: skip the second look at each candidate. It is quicker on crowded "
        "ground, and keeps more clutter.",
    )
    threshold: float | None = option(
        None,
        "Score threshold",
        "Keep boxes that score at least this. Default: the model's own. The general model's "
        "follows any verdicts already in the output.",
        low=0,
        high=1,
    )
    length: tuple[float, ...] = option(
        (),
        "Body length (m)",
        "Typical body length, one for all species or one each, in place of the measured size and "
        "the species table.",
        low=0.02,
        high=50,
    )
    size: float | None = option(
        None,
        "Animal size (pixels)",
        "How long an animal is in the imagery. Default: the general model measures it on a sample.",
        low=3,
        high=2000,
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
        "Source pixels a side for one pass of the model. Default: from the animals' size.",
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
    date: tuple[str, ...] = date_option()
    points: bool = option(False, "Points, not boxes", "Give each detection as its centre point.")
    device: str = device_option()
    scheduler: str | None = option(
        None,
        "Dask scheduler",
        "The address of your own cluster, such as tcp://server:8786. It needs Skyfauna too, "
        "and the imagery at the same path or by URL.",
    )
    cache: bool = option(
        True,
        "Use the result cache",
        "Reuse the model's results for tiles it has seen, so that a stopped run resumes.",
    )
    cache_mb: int = option(
        1000, "Cache limit (MB)", "The results used longest ago are dropped past this size.", low=1
    )

    @property
    def thermal(self) -> bool | None:
        """None leaves it to each image."""
        return None if self.sensor == "auto" else self.sensor == "thermal"

    def record(self) -> dict[str, Any]:
        """Without the cluster: it changes no result, and its address is nobody else's business."""
        return {name: value for name, value in super().record().items() if name != "scheduler"}


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    """Which images are looked at, and in what order."""

    strategy: str = option(
        "adaptive",
        "Strategy",
        "adaptive goes where a model of the finds so far expects most. sts is the paper's Social "
        "Target Search: sample at random, then spread out from each hit.",
        choices=("adaptive", "sts", "random"),
    )
    budget: float = option(
        1.0,
        "Budget",
        "Share of the images to look at. Below 1 the count is partial, and half of the "
        "visits are random so that a total can be estimated.",
        low=0.0001,
        high=1,
        advanced=False,
    )
    target: float | None = option(
        None,
        "Share to find",
        "Stop aiming once about this share of the animals is found, and draw the random part.",
        low=0.05,
        high=0.999,
    )
    prior: Path | None = option(
        None,
        "Prior",
        "Where animals are expected: a raster or polygons of habitat, or an earlier survey.",
    )
    prior_field: str | None = option(
        None, "Field of the prior", "Its weights. Default: each feature counts as 1."
    )
    neighbours: int = option(
        10, "Neighbours (k)", "For sts: images sampled at once, and visited around each hit.", low=1
    )
    distance: float | None = option(
        None,
        "Neighbour distance (m)",
        "For sts: how far a neighbour may be. Default: three times the usual distance to the "
        "k-th nearest image.",
        low=0,
    )
    hit: int = option(1, "Detections for a hit", "For sts: how many make an image a hit.", low=1)
    restarts: int | None = option(
        None, "Restarts", "For sts: how often to sample again. Default: without limit.", low=0
    )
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
        "downloads a model of 89 MB.",
    )
    unireid: Path | None = option(
        None,
        "UniReID model",
        "A folder from train --kind unireid, in place of the usual embedding.",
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
        "auto",
        "Match by",
        "auto: boxes by iou, and points by distance. iou: boxes overlap by half. centre: the "
        "detection's centre is in the true box. distance: the centres are within the matching "
        "distance.",
        choices=("auto", "iou", "centre", "distance"),
        advanced=False,
    )
    distance: float | None = option(
        None,
        "Matching distance (pixels)",
        "Default: 20, or for auto, half the diagonal of the box that a point is matched to.",
        low=0,
        advanced=False,
    )


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(Settings):
    """The simulated survey."""

    animals: int = option(12, "Animals", "Size of the herd.", low=0, high=40, advanced=False)
    seed: int = option(0, "Random seed", "The same seed gives the same survey.", low=0)

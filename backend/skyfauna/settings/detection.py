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
        "The species to count, by its English name, such as 'harbor seal'. You can give several.",
        advanced=False,
    )
    model: str = option(
        "general",
        "Model",
        "general finds any animal, and suits most surveys. spotter knows elephant seals by age "
        "class. owlvit is slow, and also finds things that are not animals. You can also give "
        "another installed model, or the folder of a model that you taught or trained, which "
        "needs no species name.",
        advanced=False,
    )
    fast: bool = option(
        False,
        "Fast mode",
        "For the general model: skip the second stage, which rejects false detections. Quicker "
        "where animals are dense, but more rocks and bushes are counted.",
    )
    screen: bool = option(
        True,
        "Skip empty ground",
        "For the shipped general model, on a large survey: a quick first pass marks where animals "
        "may be, and the rest is skipped. It is used only if it passes a trial on a sample of the "
        "survey's own animals.",
    )
    threshold: float | None = option(
        None,
        "Score threshold",
        "Keep detections with at least this score, from 0 to 1. A lower value misses fewer "
        "animals, and adds false detections. Default: the model's own. The general model adjusts "
        "it to any verdicts already in the output file.",
        low=0,
        high=1,
    )
    length: tuple[float, ...] = option(
        (),
        "Body length (m)",
        "Typical body length: one value for all species, or one per species. Default: measured in "
        "the imagery, or from the species table.",
        low=0.02,
        high=50,
    )
    size: float | None = option(
        None,
        "Animal size (pixels)",
        "The length of a typical animal in the imagery. Default: the general model measures it on "
        "a sample of tiles.",
        low=3,
        high=2000,
    )
    gsd: float | None = option(
        None,
        "Ground resolution (m per pixel)",
        "Metres per pixel (ground sample distance). It sets the scale at which the model looks, "
        "and does not change positions on the map. Default: from the imagery.",
        low=0.0001,
        high=100,
    )
    tile: int | None = option(
        None,
        "Tile size (pixels)",
        "Images are cut into square tiles for the model. This is a tile's side, in the image's "
        "own pixels. Default: from the animals' size.",
        low=32,
        high=16384,
    )
    overlap: float | None = option(
        None,
        "Tile overlap (fraction)",
        "The fraction of a tile's width that it shares with the next tile, such as 0.2. Default: "
        "a little over one body length.",
        low=0,
        high=0.75,
    )
    bands: str | None = option(
        None,
        "Raster bands",
        "The band numbers to read as red, green and blue, such as 3,2,1, or a single band. "
        "Default: the colours that the file gives its bands.",
    )
    sensor: str = option(
        "auto",
        "Kind of imagery",
        "auto treats single-band rasters, and photos tagged as infrared, as thermal, and the rest "
        "as colour.",
        choices=("auto", "colour", "thermal"),
    )
    area: Path | None = option(
        None, "Area of interest", "A polygon layer. Only animals inside it are reported."
    )
    date: tuple[str, ...] = date_option()
    points: bool = option(
        False, "Points, not boxes", "Write each detection as a point at the centre of its box."
    )
    device: str = device_option()
    scheduler: str | None = option(
        None,
        "Dask scheduler",
        "To run on your own Dask cluster: its address, such as tcp://server:8786. Every worker "
        "needs Skyfauna, and must reach the imagery at the same path or URL.",
    )
    cache: bool = option(
        True,
        "Use the result cache",
        "Reuse the model's results for tiles that it has already processed, so that a stopped run "
        "resumes.",
    )
    # The default is a guess at what a laptop can spare.
    cache_mb: int = option(
        1000,
        "Cache limit (MB)",
        "Above this size, the results that were least recently used are deleted.",
        low=1,
    )

    @property
    def thermal(self) -> bool | None:
        """Whether the imagery is thermal, or None to decide for each image."""
        return None if self.sensor == "auto" else self.sensor == "thermal"

    def record(self) -> dict[str, Any]:
        """Leave out the cluster's address, which is private and does not affect the result."""
        return {name: value for name, value in super().record().items() if name != "scheduler"}


@dataclass(frozen=True, kw_only=True)
class SearchSettings(Settings):
    """Which images are processed, and in what order."""

    strategy: str = option(
        "adaptive",
        "Strategy",
        "The order in which images are processed. adaptive goes first where the detections so far "
        "predict most animals. sts is Social Target Search, from the OpenWildlife paper: it "
        "samples at random, then spreads out from each image with animals. random is a simple "
        "random sample.",
        choices=("adaptive", "sts", "random"),
    )
    budget: float = option(
        1.0,
        "Budget (fraction of the images)",
        "The fraction of the images to process, such as 0.3. Below 1 the count is partial, and "
        "half of those images are a random sample, from which the total can be estimated.",
        low=0.0001,
        high=1,
        advanced=False,
    )
    target: float | None = option(
        None,
        "Fraction of the animals to find",
        "Stop searching when about this fraction of the animals has been found, such as 0.95. A "
        "random sample of the other images follows, for estimating the total.",
        low=0.05,
        high=0.999,
    )
    prior: Path | None = option(
        None,
        "Prior",
        "Where you expect animals: a habitat raster, habitat polygons or an earlier survey. The "
        "adaptive search starts there.",
    )
    prior_field: str | None = option(
        None,
        "Field of the prior",
        "The field that holds each feature's weight. Default: every feature has weight 1.",
    )
    # The default is from the OpenWildlife paper.
    neighbours: int = option(
        10,
        "Neighbours (k)",
        "For sts: the number of images per random sample, and the number of neighbours "
        "processed around each hit.",
        low=1,
    )
    distance: float | None = option(
        None,
        "Neighbour distance (m)",
        "For sts: the greatest distance from a hit to a neighbouring image. Default: three times "
        "the median distance to the k-th nearest image.",
        low=0,
    )
    hit: int = option(
        1,
        "Detections for a hit",
        "For sts: an image with at least this many detections is a hit.",
        low=1,
    )
    restarts: int | None = option(
        None,
        "Restarts",
        "For sts: how many times to return to random sampling when the hits run out. Default: "
        "no limit.",
        low=0,
    )
    seed: int = option(0, "Random seed", "The same seed gives the same order.", low=0)


@dataclass(frozen=True, kw_only=True)
class LinkSettings(Settings):
    """How sightings become individuals."""

    speed: float | None = option(
        None,
        "Typical speed (m/s)",
        "How fast the animals usually move during the survey. Default: from the species table.",
        low=0,
        high=30,
    )
    appearance: bool = option(
        True,
        "Compare appearance",
        "Compare the animals' pictures as well as their positions, if the photos are available. "
        "The first use downloads an 89 MB model.",
    )
    unireid: Path | None = option(
        None,
        "UniReID model",
        "The folder of a UniReID model that you trained, to compare appearance with. Default: "
        "DINOv2.",
    )


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Settings):
    """How detections are matched to true labels."""

    threshold: float | None = option(
        None,
        "Score threshold",
        "Only detections with at least this score count towards precision, recall, F1 and count "
        "error. Default: all detections.",
        low=0,
        high=1,
        advanced=False,
    )
    match: str = option(
        "auto",
        "Match by",
        "When a detection counts as correct. iou: its box overlaps the true box by at least half "
        "(intersection over union). centre: its centre is inside the true box. distance: the two "
        "centres are within the matching distance. auto uses iou for boxes and distance for "
        "points.",
        choices=("auto", "iou", "centre", "distance"),
    )
    distance: float | None = option(
        None,
        "Matching distance (pixels)",
        "The greatest distance between a detection and its true label. Default: 20, or with auto, "
        "half the diagonal of the box that a point is matched to.",
        low=0,
    )


@dataclass(frozen=True, kw_only=True)
class SimulateSettings(Settings):
    """The simulated survey."""

    animals: int = option(
        12,
        "Animals",
        "The number of animals in the simulated herd.",
        low=0,
        high=40,
        advanced=False,
    )
    seed: int = option(0, "Random seed", "The same seed gives the same survey.", low=0)

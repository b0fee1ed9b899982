"""The animals' size in the imagery, and what the user is told of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from skyfauna.detect.exemplars import Exemplars
from skyfauna.detect.interface import Boxes
from skyfauna.detect.runner import Runner
from skyfauna.detect.sample import measure
from skyfauna.detect.sizes import Size
from skyfauna.detect.tiles import SMALLEST_ANIMAL_PX, Scale, tilings
from skyfauna.events import Reporter, some
from skyfauna.imagery.pixels import Image

_SURPRISING = 1.8  # times the expected size, either way. Young and old differ by less


def measured_scale(
    images: Sequence[Image], runner: Runner, reporter: Reporter
) -> tuple[Scale, Exemplars | None, list[dict[str, Any]]]:
    """How to zoom, what the animals look like, and a record of each size.

    A size that the user gives is never second-guessed.
    """
    settings, detector = runner.settings, runner.detector
    resolutions = [settings.gsd or image.gsd_m for image in images]
    placed, loose = (
        [image for image, gsd_m in zip(images, resolutions, strict=True) if bool(gsd_m) == known]
        for known in (True, False)
    )
    gsd_m = float(np.median([*filter(None, resolutions)])) if placed else None
    given = bool(settings.tile or settings.size)
    if gsd_m and not settings.size and (settings.length or not detector.finds_scale):
        _warn_of_lengths(gsd_m, runner, reporter)
    if not detector.finds_scale:
        if not given and (loose or not detector.knows_size):
            reporter.warning(
                "Without a ground resolution for both the imagery and the model, the model works "
                "at its own pixel scale, which suits animals of about "
                f"{detector.animal_px / detector.pixel_scale:.0f} pixels. Otherwise give --size."
            )
        return Scale(), None, []
    for image in images:
        tilings(image, detector, settings)  # it refuses one that is too large to search
    in_m, sure_placed = measure(placed, runner, given or bool(settings.length), reporter)
    in_px, sure_loose = measure(loose, runner, given, reporter)
    record = [_told(size, gsd_m, runner, reporter) for size in in_m]
    record += [_told(size, None, runner, reporter) for size in in_px]
    scale = Scale(*(tuple(size.value for size in sizes) for sizes in (in_m, in_px)))
    sure = Boxes.joined([sure_placed, sure_loose])
    pixels = sum(image.width * image.height for image in images)
    return scale, Exemplars.of_sample(sure, detector, pixels), record


def _told(size: Size, gsd_m: float | None, runner: Runner, reporter: Reporter) -> dict[str, Any]:
    pixels, names = size.value / (gsd_m or 1), some(runner.detector.labels)
    about = f"about {pixels:.0f} pixels" + (f" ({size.value:.2g} m)" if gsd_m else "")
    if size.animals:
        reporter.note(
            f"The animals measure {about}, from {size.animals:,} boxes in a sample.", size_px=pixels
        )
    elif size.expected:
        reporter.warning(
            f"A sample showed too few animals to measure. At this ground resolution they should be "
            f"{about} long. If they are not, check the flight height, or give --size."
        )
        _warn_if_tiny(names, pixels, reporter)
    else:
        reporter.warning(
            f"A sample showed too few animals to measure, so they are taken to be {about} long. "
            "If they are under half or over twice that, give --size."
        )
    if size.expected and not 1 / _SURPRISING < (ratio := size.value / size.expected) < _SURPRISING:
        reporter.warning(
            f"The animals found are {ratio:.2g} times the size expected of {names}, and the zoom "
            "follows them. Check the flight height or the ground resolution, on which areas depend "
            "too. If they are another species, give --length."
        )
    return {
        "pixels": round(pixels, 1),
        "metres": gsd_m and round(size.value, 3),
        "animals": size.animals,
    }


def _warn_of_lengths(gsd_m: float, runner: Runner, reporter: Reporter) -> None:
    for one in runner.detector.species if runner.detector.knows_size else ():
        if not one.has_own_length:
            reporter.warning(
                f"{one.label!r} is not in the species table, so it is taken to be "
                f"{one.shortest_m:g} to {one.longest_m:g} m long. Give --length."
            )
        _warn_if_tiny(one.label, one.length_m / gsd_m, reporter)


def _warn_if_tiny(name: str, pixels: float, reporter: Reporter) -> None:
    if pixels < SMALLEST_ANIMAL_PX:
        reporter.warning(
            f"At this ground resolution, {name!r} spans about {pixels:.1f} pixels. That is too "
            "few to recognise, so finding none is no evidence of absence."
        )

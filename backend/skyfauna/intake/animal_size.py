"""Measuring the animals' size before a run, with notes and warnings for the user."""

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

# Measured over expected size, or the inverse, from which the user is warned. A guess, meant to
# exceed the difference between young and adults.
_WARNING_RATIO = 1.8


def measured_scale(
    images: Sequence[Image], runner: Runner, reporter: Reporter
) -> tuple[Scale, Exemplars | None, list[dict[str, Any]]]:
    """The sizes that set the zoom, the exemplars, and each size for the survey's record.

    A size that the user gives is used as it is.
    """
    settings, detector = runner.settings, runner.detector
    resolutions = [settings.gsd or image.gsd_m for image in images]
    placed, unplaced = (
        [image for image, gsd_m in zip(images, resolutions, strict=True) if bool(gsd_m) == known]
        for known in (True, False)
    )
    gsd_m = float(np.median([*filter(None, resolutions)])) if placed else None
    given = bool(settings.tile or settings.size)
    if gsd_m and not settings.size and (settings.length or not detector.finds_scale):
        _warn_of_lengths(gsd_m, runner, reporter)
    if not detector.finds_scale:
        if not given and (unplaced or not detector.knows_size):
            reporter.warning(
                "Without a ground resolution for both the imagery and the model, the model works "
                "at its own pixel scale, which suits animals of about "
                f"{detector.animal_px / detector.pixel_scale:.0f} pixels. Otherwise give --size."
            )
        return Scale(), None, []
    for image in images:
        tilings(image, detector, settings)  # raises early if the image needs too many tiles
    in_m, sure_placed, placed_px = measure(placed, runner, given or bool(settings.length), reporter)
    in_px, sure_unplaced, unplaced_px = measure(unplaced, runner, given, reporter)
    record = [_reported(size, gsd_m, runner, reporter) for size in in_m]
    record += [_reported(size, None, runner, reporter) for size in in_px]
    scale = Scale(*(tuple(size.value for size in sizes) for sizes in (in_m, in_px)))
    sure = Boxes.joined([sure_placed, sure_unplaced])
    return scale, Exemplars.of_sample(sure, detector, placed_px + unplaced_px), record


def _reported(
    size: Size, gsd_m: float | None, runner: Runner, reporter: Reporter
) -> dict[str, Any]:
    """Tell the user of one size, and return its entry for the survey's record."""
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
    if (
        size.expected
        and not 1 / _WARNING_RATIO < (ratio := size.value / size.expected) < _WARNING_RATIO
    ):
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

"""Heights, checked against each other and against the scale that overlapping photos show."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.footprints.alignment import shift_m
from skyfauna.footprints.flightlog import FlightLog
from skyfauna.footprints.heights import SOURCES, Height, tagged_height
from skyfauna.footprints.log_checks import CHOOSE
from skyfauna.footprints.matcher import Matcher
from skyfauna.footprints.shot import Shot
from skyfauna.footprints.terrain import Terrain
from skyfauna.geometry import offsets_m
from skyfauna.settings import FootprintSettings

# These are guesses.
_SAME_HEIGHT = np.log(1.3)  # as a log ratio: three standard deviations of the worst source
_PAIRS = 8  # of consecutive photos, that are measured per flight
_LEAST_PAIRS = 3  # that must agree
_LEAST_AGREEING = 0.6  # as a share of the pairs that matched
_PAIRS_AGREE = np.log(1.15)  # as a log ratio: what a tilt or GPS noise can do to one pair
_SHORTEST_STEP = 2  # between a pair's photos, in GPS errors, most of which the two share
_MEASURED_ERROR = 0.1  # of a height from the overlap, as a share of it, before alignment


def corrected_heights(
    shots: Sequence[Shot],
    matcher: Matcher | None,
    log: FlightLog | None,
    settings: FootprintSettings,
    terrain: Terrain | None,
    reporter: Reporter,
) -> Iterator[tuple[Shot, Height]]:
    """New heights for the photos of each flight whose overlap contradicts the height in use.

    Raises if the log and the tags disagree, and the images cannot settle it.
    """
    flights = defaultdict(list)
    for shot in shots:
        if shot.view:
            card = Path(shot.image).parent, shot.camera, shot.thermal
            flights[card, shot.occasion, shot.height_from].append(shot)
    for flight in flights.values():
        used_m = np.array([shot.view.pose.height_m for shot in flight if shot.view])
        said = f"{np.median(used_m):.0f} m, from {SOURCES[str(flight[0].height_from)]}"
        factor = _measured_factor(flight, matcher, reporter) if matcher else None
        if factor and abs(np.log(factor)) < _SAME_HEIGHT:
            continue
        if not (factor or flight[0].as_tagged):
            continue
        tagged = [tagged_height(shot, settings, terrain) for shot in flight]
        ratios = [height.metres / m for height, m in zip(tagged, used_m, strict=True) if height]
        by_tags = float(np.median(ratios)) if ratios else None
        if factor:
            supported = by_tags and abs(np.log(factor / by_tags)) < _SAME_HEIGHT
            reporter.warning(
                f"The height of {Path(flight[0].image).name} and the photos after it is {said}, "
                f"but their overlap shows {factor * np.median(used_m):.0f} m. "
                + ("Their tags agree, and are used." if supported else "That is used.")
            )
            for shot, metres, height in zip(flight, factor * used_m, tagged, strict=True):
                measured = Height(metres, _MEASURED_ERROR * metres, "images")
                yield shot, height if supported and height else measured
        elif log and by_tags and abs(np.log(by_tags)) > _SAME_HEIGHT and not settings.height:
            both = (
                f"With {log.path.name} the height is {said}, but the photos' tags give "
                f"{by_tags * np.median(used_m):.0f} m."
            )
            # The ground may well lie far below or above the take-off point.
            sources = {height.source for height in tagged if height}
            if flight[0].height_from == "log" and not log.vague_height and sources == {"take-off"}:
                reporter.warning(f"{both} That is above take-off, so the log is used.")
            else:
                raise UserError(f"{both} The images do not show which is right. {CHOOSE}.")


def _measured_factor(flight: list[Shot], matcher: Matcher, reporter: Reporter) -> float | None:
    """The ratio of the true height to the one in use: the GPS distance over the picture's shift."""
    steps = []
    for a, b in pairwise(flight):
        step_m = np.linalg.norm(offsets_m(np.array([a.lon, a.lat]), np.array([b.lon, b.lat])))
        if step_m > _SHORTEST_STEP * a.gps_error_m and a.line == b.line:
            steps.append((a, b, step_m))
    if len(steps) < _LEAST_PAIRS:
        return None
    steps = [
        (a, b, step_m)
        for a, b, step_m in steps[:: len(steps) // _PAIRS + 1]
        if Path(a.image).exists() and Path(b.image).exists()
    ]
    matches = matcher.match([step[:2] for step in steps], "Checking heights", reporter, keep=True)
    logs = [
        np.log(step_m / moved_m)
        for (a, b, step_m), match in zip(steps, matches, strict=True)
        if (moved_m := shift_m(a, b, match))
    ]
    if not logs:
        return None
    agreeing = (np.abs(logs - np.median(logs)) < _PAIRS_AGREE).sum()
    enough = max(_LEAST_PAIRS, _LEAST_AGREEING * len(logs))
    return float(np.exp(np.median(logs))) if agreeing >= enough else None

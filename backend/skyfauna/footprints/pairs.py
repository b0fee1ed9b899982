"""Photos that show the same moment twice: copies, and shots through a second lens."""

import filecmp
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from skyfauna.errors import ImageError
from skyfauna.footprints.shot import Shot
from skyfauna.imagery.photo import Photo

_DJI_LENS = re.compile(r"^DJI_(?:\d{14}_)?(\d+)_([TWVZSDF]|MS)(?![A-Za-z])", re.IGNORECASE)
# Best first: colour (wide, visible, default, zoom), single bands, thermal, a processed index, and
# a screenshot.
_PREFERRED = ("W", "V", "D", "Z", "panchromatic", "green", "red", "blue", "T", "F", "S")
# These are guesses.
_TOGETHER_S = 1.5  # the longest between two lenses' photos of one moment
_NUMBERED_S = 5  # the same, where their file names share a number
_DARK = 30  # mean brightness, of 255, below which the thermal photo is used instead


def set_aside_repeats(shots: list[Shot], pair: str) -> None:
    """Of each group that shows one moment, leave one in use. `shots` are in order of time."""
    _copies([shot for shot in shots if shot.usable])
    for group in _moments([shot for shot in shots if shot.usable and shot.time]):
        group.sort(key=lambda shot: (shot.thermal, _preference(_lens(shot)[1])))
        thermal = next((shot for shot in group if shot.thermal), None)
        use_thermal = thermal and (pair == "thermal" or (pair == "auto" and _dark(group[0])))
        used = thermal if thermal and use_thermal else group[0]
        for shot in group:
            if shot is not used:
                _set_aside(shot, used, "was taken together with")


def _set_aside(shot: Shot, used: Shot, relation: str) -> None:
    shot.same_as = used.image
    shot.problem = f"it {relation} {Path(used.image).name}, which is used instead"


def _copies(shots: list[Shot]) -> None:
    first: dict[object, Shot] = {}
    for shot in shots:
        if shot.time and (path := Path(shot.image)).exists():
            other = first.setdefault((shot.time, shot.lon, shot.lat, path.stat().st_size), shot)
            if other is not shot and filecmp.cmp(other.image, path, shallow=False):
                _set_aside(shot, other, "is a copy of")


def _lens(shot: Shot) -> tuple[str, str]:
    """The shot's number, if its name has one, and the lens or band that took it."""
    match = _DJI_LENS.match(Path(shot.image).name)
    number, letter = (match[1], match[2].upper()) if match else ("", "T" if shot.thermal else "V")
    return number, shot.band or letter


def _preference(lens: str) -> tuple[int, str]:
    return _PREFERRED.index(lens if lens in _PREFERRED else "T"), lens


def _moments(shots: list[Shot]) -> list[list[Shot]]:
    """Runs of photos from one aircraft at one time, each through a different lens."""
    by_source: defaultdict[str, list[list[Shot]]] = defaultdict(list)
    for shot in shots:
        number, letter = _lens(shot)
        groups = by_source[number or shot.camera]
        last = groups[-1] if groups else []
        first = last[0].time if last else None
        apart_s = (shot.time - first).total_seconds() if shot.time and first else np.inf
        together = apart_s <= (_NUMBERED_S if number else _TOGETHER_S)
        if together and letter not in [_lens(other)[1] for other in last]:
            last.append(shot)
        else:
            groups.append([shot])
    return [group for groups in by_source.values() for group in groups if len(group) > 1]


def _dark(shot: Shot) -> bool:
    try:
        return bool(np.mean(Photo(shot.image).decode(at_least_px=64)) < _DARK)
    except ImageError:
        return True

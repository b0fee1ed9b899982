"""Choosing which bands of a raster to use as red, green and blue."""

import glob
import re
from pathlib import Path

from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from skyfauna.errors import ImageError

_RGB = ("red", "green", "blue")
# Patterns for band names. The first match wins, so "red edge" and "infrared" are not read as red.
_NAMES = {
    "thermal": r"lwir|tir|thermal|temperature",
    "edge": r"red ?edge|edge|re|reg",
    "infrared": r"nir|near ?(infra ?red|ir)",
    "other": r"infra ?red|ir|coastal",
    "red": r"red|r",
    "green": r"green|gre|g",
    "blue": r"blue|^b$|(?<=\d )b$",
    "panchromatic": r"pan|panchro|panchromatic",
}
# Centre wavelengths in nanometres, around those of common multispectral cameras and satellites.
_WAVELENGTHS_NM = {
    "blue": range(445, 510),
    "green": range(535, 590),
    "red": range(620, 690),
    "infrared": range(700, 1000),
}
_WAVELENGTH = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?) ?(nm|nanomet|um|\u03bcm|microm|micron)")
# Pix4D and DJI Terra write one file per band, with the band at the end of its name.
_BAND_FILE = re.compile(r"(.*?[_ -])(red[_ -]?edge|red|green|blue|nir)", re.IGNORECASE)
# Best first, for detecting in one band. A guess.
_PREFERRED_BANDS = ("green", "red", "blue", "edge", "infrared")


def band_kind(name: str) -> str:
    """The kind of light that a band's name or wavelength indicates, or "" if it is unknown."""
    text = re.sub(r"^band(?=[a-z])", "", name.strip().casefold())
    for kind, words in _NAMES.items():
        if re.search(rf"(?<![a-z])({words})(?![a-z])", text.replace("_", " ")):
            return kind
    if wavelength := _WAVELENGTH.search(text):
        nm = float(wavelength[1]) * (1 if wavelength[2].startswith("n") else 1000)
        spans = _WAVELENGTHS_NM.items()
        return next((kind for kind, span in spans if span.start <= nm < span.stop), "other")
    return ""


def band_files(location: str) -> list[str]:
    """All the files of a set with one file per band, best band first. Empty for any other file."""
    path = Path(location)
    if not (own := _BAND_FILE.fullmatch(path.stem)):
        return []
    ranks = {
        str(file): _PREFERRED_BANDS.index(band_kind(named[2]))
        for file in path.parent.glob(f"{glob.escape(own[1])}*{glob.escape(path.suffix)}")
        if (named := _BAND_FILE.fullmatch(file.stem)) and named[1] == own[1]
    }
    return sorted(ranks, key=ranks.__getitem__) if len(ranks) > 1 else []


def band_kinds(dataset: DatasetReader) -> list[str]:
    return [band_kind(name or "") for name in dataset.descriptions]


def chosen_bands(location: str, dataset: DatasetReader, asked: str | None) -> list[int]:
    """One or three band numbers, from 1: those `asked` for, or else the best guess at RGB."""
    kinds = list(dataset.colorinterp)
    if not kinds or "complex" in dataset.dtypes[0]:
        raise ImageError(location, "it holds no picture bands")
    if asked:
        numbers = asked.replace(",", " ").split()
        known = [str(band) for band in dataset.indexes]
        if len(numbers) not in (1, 3) or not set(numbers) <= set(known):
            cause = f"--bands needs one or three numbers from 1 to {dataset.count}, not {asked!r}"
            raise ImageError(location, cause)
        return [int(number) for number in numbers]
    # Band names come first, because GDAL marks any three 8-bit bands as RGB by default.
    named, marked = band_kinds(dataset), [kind.name for kind in kinds]
    # Green stands in for blue, which several multispectral cameras lack.
    for names, wanted in ((named, _RGB), (named, ("red", "green", "green")), (marked, _RGB)):
        if set(wanted) <= set(names):
            return [names.index(kind) + 1 for kind in wanted]
    picture = [band for band, kind in enumerate(kinds, 1) if kind != ColorInterp.alpha] or [1]
    return picture[:3] if len(picture) >= 3 else picture[:1]

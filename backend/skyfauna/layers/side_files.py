"""Side files, which hold the other layers when the format has room for only one."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from skyfauna.errors import UserError
from skyfauna.files import gdal_path
from skyfauna.layers import schema
from skyfauna.outputs import replacing

# Fields that identify each layer as Skyfauna's. Every version has written them.
_SIGNATURES: dict[str, Collection[str]] = {
    "individuals": schema.INDIVIDUALS,
    "links": schema.LINKS,
    "detections": schema.DETECTIONS,
    "weak": (*schema.DETECTIONS, "threshold"),
    "audit": schema.AUDIT,
    "density": ("animals", "looked_at_m2", "per_km2"),
    "remaining": ("expected",),
    "route": ("visit", "found", "phase"),
    "gaps": ("occasion", "area_m2"),
    "footprints": ("image", "same_as", "block_error_m", "height_from", "focal_px"),
    "units": schema.SEARCH,
    "coverage": schema.COVERAGE,
    "discovery": ("visit", "share_visited", "found", "at_random"),
    "reviews": schema.REVIEWS.keys() - {"origin", "reviewer", "detail", "key", "follows"},
    "conflicts": schema.CONFLICTS,
}
_ONLY_EVER_BESIDE = ("individuals", "links", "coverage", "discovery", "gaps")


def side_file(path: Path, layer: str) -> Path:
    return path.with_name(f"{path.stem}.{layer}{path.suffix}")


def is_ours(file: Path, layer: str) -> bool:
    """Whether the file holds this layer as Skyfauna writes it."""
    if layer not in _SIGNATURES or not file.is_file():
        return False
    try:
        with gdal_path(file, vector=True) as name:
            facts = pyogrio.read_info(name)
    except (DataSourceError, DataLayerError, UnicodeError):
        return False
    # GeoJSON with no features has no fields either, and nothing to lose.
    emptied = facts["driver"] == "GeoJSON" and not facts["features"]
    return emptied or set(_SIGNATURES[layer]) <= set(facts["fields"])


@contextmanager
def replacing_with_sides(output: Path, layers: Collection[str]) -> Iterator[Path]:
    """Like `replacing`, for an output with these side layers. Old side files are removed.

    A user's own file is never replaced or removed, and a file of reviews is never removed.
    """
    for layer in layers:
        if (file := side_file(output, layer)).exists() and not is_ours(file, layer):
            raise UserError(
                f"{file} is not Skyfauna's, and would be lost to the {layer} of {output.name}. "
                "Move it, or choose another name."
            )
    # Without these, a file such as a.footprints.csv was an output in its own right.
    had_sides = any(is_ours(side_file(output, layer), layer) for layer in _ONLY_EVER_BESIDE)
    with replacing(output) as scratch:
        yield scratch
    for layer in set(_SIGNATURES) - {"reviews", *layers} if had_sides else ():
        if is_ours(file := side_file(output, layer), layer):
            file.unlink()

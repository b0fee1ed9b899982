"""Write layers to files. The extension chooses the format."""

import io
import json
import warnings
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pandas as pd
import pyogrio
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from skyfauna import __version__
from skyfauna.errors import UserError
from skyfauna.files import Location, gdal_path, relative, storable
from skyfauna.geometry import WGS84, centres_lonlat
from skyfauna.layers import schema
from skyfauna.layers.reader import (
    RECORD_TABLE,
    STYLES_TABLE,
    Layers,
    Source,
    layer_names,
    read_record,
)
from skyfauna.layers.side_files import is_ours, replacing_with_sides, side_file
from skyfauna.layers.styles import styles_table
from skyfauna.outputs import check_output, replacing
from skyfauna.tables import write_csv

FORMATS = (".gpkg", ".geojson", ".csv")
_GPKG = {"VERSION": "1.2"}  # the GDAL in QGIS 3.22 warns about newer versions


def check_layers_output(
    output: Path, inputs: Iterable[Location | None], formats: tuple[str, ...] = FORMATS
) -> None:
    paths = [Source.of(source).path for source in inputs if source]
    check_output(output, paths, formats)
    sides = {side_file(output, name).resolve() for name in schema.GEOMETRY_TYPES}
    for path in paths if output.suffix.lower() != ".gpkg" else ():
        if path.resolve() in sides:
            raise UserError(
                f"{path} is an input, and {output} keeps a layer there. Choose another name."
            )
    if output.suffix.lower() != ".gpkg" or not output.exists() or not output.stat().st_size:
        return
    if not (names := layers_at(output)):
        raise UserError(
            f"{output} is damaged, or holds something else, which would be lost. "
            "Choose another name."
        )
    read_record(output)  # a newer version's reviews could not be taken over
    if foreign := set(names) - set(schema.GEOMETRY_TYPES):
        raise UserError(
            f"{output} holds other layers ({', '.join(sorted(foreign))}), which would be lost. "
            "Choose another name."
        )


def layers_at(output: Path) -> list[str]:
    """The layers of the GeoPackage that writing to `output` would replace."""
    try:
        return layer_names(output) if output.suffix.lower() == ".gpkg" else []
    except UserError:
        return []


def write_layers(layers: Layers, output: Path) -> None:
    """Write all of the layers or, on any failure, none."""
    folder = output.resolve().parent
    frames = {name: _portable(frame, folder) for name, frame in layers.frames.items()}
    try:
        if output.suffix.lower() == ".gpkg":
            with replacing(output) as scratch, gdal_path(scratch, vector=True) as name:
                _geopackage(frames, layers, name)
            return
        main, *others = frames
        sides = [n for n in others if len(frames[n]) or is_ours(side_file(output, n), n)]
        write = _csv if output.suffix.lower() == ".csv" else _geojson
        with replacing_with_sides(output, sides) as scratch:
            write(frames[main], scratch)
            for name in sides:
                write(frames[name], side_file(scratch, name))
    except (DataSourceError, DataLayerError) as error:
        raise UserError(f"{output} cannot be written ({error}). Is the disk full?") from error


def _portable(frame: pd.DataFrame, folder: Path) -> pd.DataFrame:
    """Make image paths relative to the folder, so that the two can be moved together."""
    shorten = cache(lambda location: relative(location, folder))
    names = frame.columns.intersection(schema.PATH_FIELDS)
    if "problem" in frame:  # it may name a file
        frame = frame.assign(
            problem=frame["problem"].astype("str").map(storable, na_action="ignore").astype("str")
        )
    return frame.assign(
        **{n: frame[n].map(shorten, na_action="ignore").astype("str") for n in names}
    )


def _geopackage(frames: dict[str, pd.DataFrame], layers: Layers, path: str) -> None:
    record = layers.record | {"format": schema.FORMAT_VERSION, "version": __version__}
    tables = {
        RECORD_TABLE: pd.DataFrame(
            {"key": list(record), "value": map(json.dumps, record.values())}
        ),
        STYLES_TABLE: styles_table(frames),
    }
    for name, frame in (frames | tables).items():
        types = set(frame.geom_type.dropna()) if isinstance(frame, GeoDataFrame) else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.write_dataframe(
                frame,
                path,
                layer=name,
                geometry_type=schema.GEOMETRY_TYPES[name] if types == set() else None,
                promote_to_multi=bool(types and "MultiPolygon" in types),
                dataset_options=_GPKG,
            )
    for name, frame in (frames | tables).items():
        if pyogrio.read_info(path, name, force_feature_count=True)["features"] != len(frame):
            raise DataLayerError("only part of it reached the disk")


def _geojson(frame: pd.DataFrame, path: Path) -> None:
    if isinstance(frame, GeoDataFrame) and frame.crs and frame.crs.geodetic_crs:
        frame = frame.to_crs(WGS84)
    # Written to memory first, since GDAL does not report a failure while closing a file.
    pyogrio.write_dataframe(
        frame, stream := io.BytesIO(), layer=storable(path.stem), driver="GeoJSON"
    )
    path.write_bytes(stream.getvalue())


def _csv(frame: pd.DataFrame, path: Path) -> None:
    table = pd.DataFrame(frame)
    if isinstance(frame, GeoDataFrame):
        centres = centres_lonlat(frame.geometry)
        table = table.drop(columns="geometry").assign(
            centre_lon=centres[:, 0], centre_lat=centres[:, 1]
        )
    write_csv(table, path)

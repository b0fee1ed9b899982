"""Read layers from Skyfauna's files and from other tools'."""

import json
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyogrio
from geopandas import GeoDataFrame
from pyogrio.errors import DataLayerError, DataSourceError

from skyfauna.errors import UserError
from skyfauna.files import Location, absolute, existing, gdal_path
from skyfauna.layers import schema
from skyfauna.layers.side_files import is_ours, side_file
from skyfauna.text import folded, one_spelling

LAYER_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")
STYLES_TABLE = "layer_styles"
# The record is a table, since GDAL leaves a side file when it reads a GeoPackage's metadata.
RECORD_TABLE = "skyfauna"
_FROM_ANY_TOOL = ("detections", "footprints", "coverage")
_STATUS_OF = {
    word: status
    for status, words in {
        schema.ACCEPTED: "accept true yes y ok 1 1.0 correct confirmed same",
        schema.REJECTED: "reject false no n 0 0.0 wrong different",
        schema.UNREVIEWED: " undo",
    }.items()
    for word in (status, *words.split(" "))
}
_SQLITE = b"SQLite format 3"
_OPTION = re.compile(r"\|(layername|selection|folder)=")


@dataclass
class Layers:
    """A file's tables as they were read, the main one first. Stages use a Survey instead."""

    frames: dict[str, pd.DataFrame]
    record: dict[str, Any] = field(default_factory=dict)
    """How they were made: each stage's settings, and the model."""


@dataclass(frozen=True)
class Source:
    """A layer's source as QGIS writes it: `survey.gpkg|layername=x`. The plugin adds the rest."""

    path: Path
    layername: str | None = None
    selection: str | None = None
    """A file of the feature ids to read."""
    folder: str | None = None
    """The folder that its image paths are relative to, if the layer is a temporary copy."""

    @classmethod
    def of(cls, source: Location) -> "Source":
        path, *parts = _OPTION.split(str(source))
        return cls(Path(path), **dict(zip(parts[::2], parts[1::2], strict=True)))


def layer_names(path: Path) -> list[str]:
    return [name for name in _tables(path) if name not in (STYLES_TABLE, RECORD_TABLE)]


def _tables(path: Path) -> list[str]:
    try:
        # GDAL picks its driver by content, and some drivers fetch URLs or run commands.
        if existing(path).suffix.lower() == ".gpkg" and path.is_file():
            with path.open("rb") as file:
                if file.read(len(_SQLITE)) != _SQLITE:
                    raise DataSourceError
        with gdal_path(path, vector=True) as file_name:
            return [name for name, _ in pyogrio.list_layers(file_name)]
    except DataSourceError as error:
        raise UserError(f"{path} is not a layer that can be read, or is damaged.") from error


def read_layers(source: Location, main: str) -> Layers:
    """Read the source as the layer `main`, with every Skyfauna layer stored with or beside it."""
    given = Source.of(source)
    path, chosen = given.path, given.layername
    names = layer_names(path)
    record = read_record(path)
    ours = [name for name in names if name in schema.GEOMETRY_TYPES] if record else []
    chosen = chosen or (main if main in names else names[0] if len(names) == 1 else None)
    if chosen not in names or (chosen in ours and main in schema.GEOMETRY_TYPES and chosen != main):
        raise UserError(f"{path} has no {main} layer. It holds: {', '.join(names) or 'nothing'}.")
    frames = {main: _frame(path, chosen, given)}
    frames |= {name: _frame(path, name) for name in ours if name != main}
    for name in schema.GEOMETRY_TYPES if not record else ():
        beside = side_file(path, name)
        if is_ours(beside, name) or (name in _FROM_ANY_TOOL and beside.exists()):
            frames.setdefault(name, _frame(beside, None))
    return _of_selection(frames, record) if given.selection else Layers(frames, record)


def _of_selection(frames: dict[str, pd.DataFrame], record: dict[str, Any]) -> Layers:
    """Keep what holds for a selection of rows. It has no links and no complete images."""
    main, rows = next(iter(frames.items()))
    kept = {main: rows.drop(columns="individual", errors="ignore")}
    kept |= {name: frames[name] for name in {"footprints"} & set(frames) - {main}}
    if "coverage" in frames and "reviews" in frames:
        kept["coverage"] = frames["coverage"].assign(complete=False)
        kept["reviews"] = frames["reviews"].query("verdict not in ('complete', 'incomplete')")
    return Layers(kept, record | {"selection": len(rows)})


def read_context(path: Path) -> Layers:
    """Read a survey's record, footprints and image hashes. Its detections are left empty."""
    names = layer_names(path)
    if "detections" not in names:
        raise UserError(f"{path} has no detections layer.")
    only: dict[str, dict[str, Any]] = {
        "footprints": {},
        "coverage": {"columns": ["image", "image_hash"], "read_geometry": False},
        "detections": {"where": "0 = 1"},
    }
    frames = {name: _frame(path, name, **only[name]) for name in names if name in only}
    frames["detections"] = schema.conform(frames["detections"], schema.DETECTIONS)
    return Layers(frames, read_record(path))


def read_footprints(source: Location) -> GeoDataFrame:
    return as_footprints(read_layers(source, "footprints").frames["footprints"], source)


def as_footprints(frame: pd.DataFrame, source: Location) -> GeoDataFrame:
    require(frame, source, "image")
    if "time" in frame:
        try:
            times = pd.to_datetime(frame["time"], format="ISO8601", utc=True)
        except ValueError as error:
            raise UserError(f"{source}: write the field 'time' as 2025-10-02 12:08:47.") from error
        frame = frame.assign(time=times.dt.tz_localize(None).dt.round("ms"))
    if (repeated := frame["image"].duplicated()).any():
        raise UserError(f"{source} has several rows for {frame['image'][repeated].iloc[0]}.")
    frame = typed(frame, schema.FOOTPRINTS, source)
    return frame.assign(occasion=frame["occasion"].fillna(1))


def read_detections(source: Location) -> Layers:
    """Read detections and the layers with them. Rows drawn by hand in QGIS are accepted."""
    layers = read_layers(source, "detections")
    rows, coverage = layers.frames["detections"], layers.frames.get("coverage")
    if (
        isinstance(rows, GeoDataFrame)
        and isinstance(coverage, GeoDataFrame)
        and {"image", "status"} <= {*rows}
    ):
        # A drawn row need not name its image if only one image covers it.
        under = rows[rows["image"].isna()][["geometry"]].sjoin(coverage[["image", "geometry"]])
        images = under.groupby(level=0)["image"]
        image = rows["image"].fillna(images.first()[images.nunique() == 1])
        rows = rows.assign(image=image, status=rows["status"].astype("str").fillna(schema.ACCEPTED))
        if len(labels := one_spelling(rows["label"].astype("str")).dropna().unique()) == 1:
            rows["label"] = rows["label"].fillna(labels[0])
    layers.frames["detections"] = as_detections(rows, source)
    return layers


def as_detections(frame: pd.DataFrame, source: Location) -> GeoDataFrame:
    """Check and complete a layer of detections. It needs only geometry and `image`."""
    require(frame, source, "image")
    ids = frame["id"] if "id" in frame else pd.Series(range(1, len(frame) + 1), frame.index)
    if pd.api.types.is_numeric_dtype(ids):  # rows that were drawn in QGIS have none
        ids = ids.fillna(ids.isna().cumsum() + ids.fillna(0).max()).convert_dtypes()
    if ids.isna().any() or ids.duplicated().any():
        raise UserError(f"{source}: each row needs an 'id' of its own, or remove that field.")
    frame = typed(frame.drop(columns="id", errors="ignore"), schema.DETECTIONS, source)
    label = frame["label"].where(frame["label"].str.strip() != "").fillna(schema.UNNAMED)
    return frame.assign(id=ids, status=statuses(frame["status"], source), label=label)


def statuses(typed_in: pd.Series, source: Location) -> pd.Series:
    """Parse typed statuses. An unknown word is refused, since it may have meant a rejection."""
    words = typed_in.astype("str").fillna("").map(folded).astype("str")
    if (odd := ~words.isin(_STATUS_OF)).any():
        raise UserError(
            f"{source}: the status {typed_in[odd].iloc[0]!r} is not understood. Write accepted, "
            "rejected or unreviewed, or rename the field if it means something else."
        )
    return words.map(_STATUS_OF).astype("str")


def require(frame: pd.DataFrame, source: Location, name: str) -> None:
    if not isinstance(frame, GeoDataFrame):
        raise UserError(f"{source} has no geometry.")
    if len(frame) and (name not in frame or frame[name].isna().any()):
        raise UserError(f"{source} needs a field {name!r}, filled in every row.")


def typed(frame: pd.DataFrame, fields: schema.Fields, source: Location) -> GeoDataFrame:
    try:
        return schema.conform(frame, fields)
    except (ValueError, TypeError) as error:
        raise UserError(f"{source} has a field of the wrong type: {error}.") from error


def read_record(path: Path) -> dict[str, Any]:
    if path.suffix.lower() != ".gpkg" or RECORD_TABLE not in _tables(path):
        return {}
    try:
        rows = _frame(path, RECORD_TABLE)
        record = dict(zip(rows["key"], map(json.loads, rows["value"]), strict=True))
        newer = record["format"] > schema.FORMAT_VERSION
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: its table {RECORD_TABLE!r} is damaged.") from error
    if newer:
        version = record.get("version")
        raise UserError(f"{path} was written by a newer Skyfauna ({version}). Upgrade to open it.")
    return record


def _frame(path: Path, layer: str | None, given: Source | None = None, **only: Any) -> pd.DataFrame:
    listed = given and given.selection and json.loads(existing(given.selection).read_bytes())
    folder = (given and given.folder) or path.parent
    try:
        with (
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
            gdal_path(path, vector=True) as file_name,
        ):
            frame = pyogrio.read_dataframe(file_name, layer=layer, fids=listed or None, **only)
    except (DataSourceError, DataLayerError) as error:
        raise UserError(f"{path} is damaged: {error}") from error
    if "verdict" in frame and "time" in frame:  # QGIS marks its times as UTC, and we do not
        times = pd.to_datetime(frame["time"], format="ISO8601", utc=True, errors="coerce")
        frame["time"] = times.dt.tz_localize(None)
    known = {*schema.FOOTPRINTS, *schema.DETECTIONS}
    frame = frame.rename(columns=lambda n: n.lower() if n.lower() in known - {*frame} else n)
    for name in frame.columns.intersection(schema.PATH_FIELDS):
        images = frame[name].dropna().unique()
        resolved = {one: absolute(str(one).replace("\\", "/"), folder) for one in images}
        frame[name] = frame[name].map(resolved).astype("str")
    return frame

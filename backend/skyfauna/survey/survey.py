"""The Survey: a frozen value that every stage takes and returns."""

import hashlib
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.layers import schema
from skyfauna.layers.schema import BOX, conform
from skyfauna.survey.record import Record
from skyfauna.survey.review import COMPLETE, INCOMPLETE, PLAN, Review


def _empty(fields: schema.Fields) -> GeoDataFrame:
    return conform(GeoDataFrame(geometry=[]), fields)


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """docs/layers.md describes the layers. The first four are empty where they are not known."""

    detections: GeoDataFrame = field(default_factory=partial(_empty, schema.DETECTIONS))
    weak: GeoDataFrame = field(default_factory=partial(_empty, schema.DETECTIONS))
    coverage: GeoDataFrame = field(default_factory=partial(_empty, schema.COVERAGE))
    footprints: GeoDataFrame = field(default_factory=partial(_empty, schema.FOOTPRINTS))
    individuals: GeoDataFrame | None = None
    links: GeoDataFrame | None = None
    audit: GeoDataFrame | None = None
    units: GeoDataFrame | None = None
    route: GeoDataFrame | None = None
    remaining: GeoDataFrame | None = None
    discovery: pd.DataFrame | None = None
    gaps: GeoDataFrame | None = None
    density: GeoDataFrame | None = None
    conflicts: GeoDataFrame | None = None
    results: GeoDataFrame | None = None
    review: Review = field(default_factory=Review)
    record: Record = field(default_factory=Record)
    main: str = "detections"
    """The layer that goes into the main file, in a format that holds only one."""
    name: str = "The survey"
    """For messages."""

    def __repr__(self) -> str:
        return f"<Survey: {len(self.detections):,} detections, {len(self.review):,} verdicts>"

    def __str__(self) -> str:
        return self.name

    def noting(self, **facts: object) -> "Survey":
        """With these fields of its record changed."""
        noted = copy(self)  # it keeps the cached keys and digest, which the record has no part in
        object.__setattr__(noted, "record", replace(self.record, **facts))  # type: ignore[arg-type]
        return noted

    @property
    def layers(self) -> dict[str, pd.DataFrame]:
        """The layers that the survey has, the main one first."""
        layers = {name: getattr(self, name, None) for name in (self.main, *schema.GEOMETRY_TYPES)}
        needed = {self.main, *(["detections"] if len(self.coverage) else [])}
        absent = {"detections", "weak", "coverage", "footprints"} - needed
        return {
            name: rows
            for name, rows in layers.items()
            if rows is not None and (len(rows) or name not in absent)
        }

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each image's content hash or, if that is unknown, the end of its path."""
        images = pd.concat(
            [one["image"] for one in (self.footprints, self.detections, self.coverage)]
        )
        hashed = self.coverage.dropna(subset="image_hash").drop_duplicates("image")
        by_path = {image: "/".join(Path(image).parts[-2:]) for image in images.dropna().unique()}
        return by_path | dict(zip(hashed["image"], hashed["image_hash"], strict=True))

    def keyed(self, rows: GeoDataFrame) -> GeoDataFrame:
        """The rows, indexed from 0, with the `image_hash` by which the review identifies images."""
        rows = rows.reset_index(drop=True)
        return rows.assign(image_hash=rows["image"].map(self.keys).astype("str"))

    def images(self, state: str) -> set[str]:
        return set(self.coverage["image"][self.coverage["state"] == state])

    @property
    def unvisited(self) -> int:
        return int((self.coverage["problem"] == schema.NOT_VISITED).sum())

    @property
    def complete_images(self) -> list[str]:
        """Images that a person has searched in full. A raster needs every window with data."""
        rows = self.coverage
        ticked = rows["complete"].fillna(False)
        holds_data = (rows["state"] != schema.SKIPPED) | (rows["problem"] == schema.NOT_VISITED)
        return sorted(set(rows["image"][ticked]) - set(rows["image"][~ticked & holds_data]))

    @property
    def threshold(self) -> float | None:
        """The score threshold. A file with no record keeps it in the `weak` layer."""
        if self.record.model:
            return self.record.model.threshold
        return float(self.weak["threshold"].max()) if len(self.weak) else None

    def with_more(self, rows: GeoDataFrame) -> GeoDataFrame:
        """The detections followed by these rows, which get new ids."""
        ids = self.detections["id"]
        if rows.empty:
            return self.detections.reset_index(drop=True)
        new = (
            np.arange(len(rows))
            + 1
            + int(pd.to_numeric(ids, "coerce").fillna(0).to_numpy().max(initial=0))
        )
        rows = (
            rows.drop(columns="threshold", errors="ignore").assign(id=new).astype({"id": ids.dtype})
        )
        joined = pd.concat(
            [
                self.detections,
                rows.to_crs(self.detections.crs) if rows.crs != self.detections.crs else rows,
            ],
            ignore_index=True,
        )
        return conform(joined, schema.DETECTIONS | {"id": str(ids.dtype)})

    def split(self, rows: GeoDataFrame, weak: pd.Series) -> "Survey":
        """A copy with these rows divided into detections and `weak` boxes."""
        before, after = (
            self.coverage["image"].map(one.dropna(subset="score")["image"].value_counts()).fillna(0)
            for one in (self.detections, rows[~weak])
        )
        # A raster's windows keep what the detector found in each.
        alone = ~self.coverage["image"].duplicated(keep=False)
        found = self.coverage["found"] + (after - before).astype(int) * alone
        hidden = rows[weak].filter([*schema.DETECTIONS, "detected_as", "geometry"])
        hidden = hidden.assign(id=pd.NA, threshold=self.threshold).sort_values(["image", *BOX])
        return replace(
            self,
            detections=rows[~weak].reset_index(drop=True),
            weak=conform(hidden.reset_index(drop=True), schema.DETECTIONS),
            coverage=self.coverage.assign(found=found),
        )

    @cached_property
    def _linked_from(self) -> bytes:
        rows = self.detections
        tables = [
            rows.filter(["id", "label", "status", "individual", *BOX]).join(rows.bounds),
            self.review.pairs(self.keyed(rows)).sort_values(["a", "b"]),
            *(one.filter(["occasion"]) for one in (self.footprints, self.coverage)),
        ]
        if self.individuals is not None:
            tables.append(self.individuals[["individual", "label", "counted"]])
        return _as_bytes(tables)

    def digest(self, with_checks: bool = False) -> str:
        """A hash of what the individuals depend on or, `with_checks`, what the total does."""
        tables, log = [], self.review.rows
        for one in (self.coverage, self.audit) if with_checks else ():
            tables += [] if one is None else [one.filter(["state", "complete", "inclusion", *BOX])]
        if with_checks and (log["verdict"] == PLAN).any():
            tables.append(log[log["verdict"].isin([PLAN, COMPLETE, INCOMPLETE])][["verdict", *BOX]])
        return hashlib.sha256(self._linked_from + _as_bytes(tables)).hexdigest()


def _as_bytes(tables: list[pd.DataFrame]) -> bytes:
    """As CSV. Digests of this text are stored in users' files, so it must never change."""
    text = "".join(
        table.assign(
            **{name: _as_text(table[name]) for name in table.select_dtypes("float64")}
        ).to_csv(index=False, float_format="%.12g")
        for table in tables
    )
    return text.encode(errors="replace")


def _as_text(numbers: pd.Series) -> pd.Series:
    """What `to_csv` writes for them, several times faster."""
    values = numbers.to_numpy(float, na_value=np.nan).tolist()
    words = ("%.12g " * len(values) % tuple(values)).replace("nan", "").split(" ")
    return pd.Series(words[:-1], numbers.index, object)

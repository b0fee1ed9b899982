"""Queries on the GeoPackage under review."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from qgis.core import NULL, QgsExpression, QgsFeature, QgsFeatureRequest, QgsVectorLayer

from .link_priority import Link
from .rows import ACCEPTED, CONFLICTS, REJECTED, SAMPLING_ROWS, UNREVIEWED, Row

_TABLES = "detections", "reviews", "coverage", "footprints", "audit", "links", CONFLICTS, "skyfauna"


class ReviewError(Exception):
    """A survey could not be opened or changed. The message is shown to the user."""


class OldFormatError(ReviewError):
    """The file needs an upgrade, as its review log has no field for the reviewer."""


class SurveyReader:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
        self._options.skipCrsValidation = True
        self.generation = 0
        """How many times the file has been opened. Feature ids may change between openings."""
        self.open()

    def open(self) -> None:
        layers = (
            QgsVectorLayer(f"{self.file}|layername={name}", name, "ogr", self._options)
            for name in _TABLES
        )
        found = {layer.name(): layer for layer in layers if layer.isValid()}
        if not {"detections", "reviews"} <= set(found):
            raise ReviewError(f"{self.file.name} is not a Skyfauna survey.")
        if not {"reviewer", "detail"} <= set(found["reviews"].fields().names()):
            found.clear()
            raise OldFormatError(f"{self.file.name} is from an earlier version of Skyfauna.")
        self._layers = found
        self.crs = found["detections"].crs()
        self.on_earth = bool(self.crs.isValid() and self.crs.ellipsoidAcronym())
        self.points = found["detections"].geometryType() == 0
        shown = [json.loads(mark["value"])[0] for mark in self.rows("skyfauna", key="shown")]
        later = "SELECT verdict FROM reviews ORDER BY fid LIMIT -1 OFFSET {:d}"
        self.behind = any(
            verdict not in SAMPLING_ROWS
            for count in shown
            for (verdict,) in self._sql(later.format(count))
        )
        """Whether the log has verdicts that the layers may not show, such as an added animal."""
        self.generation += 1

    def close(self) -> None:
        self._layers.clear()

    def has(self, table: str) -> bool:
        return table in self._layers

    def _sql(self, query: str) -> list[list[Any]]:
        """Run a query through a temporary layer, as a database connection would keep the file open.

        Never put a user's text in a query. Read one table per query: GDAL logs a false error for a
        query on two.
        """
        rows = QgsVectorLayer(
            f"{self.file}|layername=detections|subset={query}", "", "ogr", self._options
        )
        return [
            [None if one == NULL else one for one in row.attributes()] for row in rows.getFeatures()
        ]

    def tally(self) -> dict[str, int]:
        """The number of detections per status. Conflicts are not counted as unreviewed."""
        tally = dict(self._sql("SELECT status, count(*) FROM detections GROUP BY status"))
        if disputed := len(self.conflicts()):
            tally.update({CONFLICTS: disputed, UNREVIEWED: tally[UNREVIEWED] - disputed})
        return tally

    def labels(self) -> list[str]:
        """The nine commonest labels, one per number key."""
        query = "SELECT label FROM detections GROUP BY label ORDER BY count(*) DESC, label LIMIT 9"
        return [label for (label,) in self._sql(query) if label]

    def animal_px(self) -> float | None:
        """The mean side of the detections' boxes, in pixels."""
        query = "SELECT coalesce(avg(x1 - x0 + y1 - y0) / 2, 0.0) FROM detections"
        return self._sql(query)[0][0] or None

    def conflicts(self) -> dict[Any, str]:
        """The reviewers' differing verdicts in words, by the id of each undecided detection."""
        said = {row["id"]: row["said"] for row in self._where(CONFLICTS, "other_id IS NULL")}
        return {
            row["id"]: said[row["id"]]
            for row in self._detections_with(said)
            if row["status"] == UNREVIEWED
        }

    def _detections_with(self, ids: Iterable[Any]) -> list[Row]:
        listed = ", ".join(map(QgsExpression.quotedValue, ids))
        return self._where("detections", f'"id" IN ({listed})') if listed else []

    def disputed_pairs(self) -> list[Row]:
        """The rows of `conflicts` that await a decision on two sightings."""
        return self._where(CONFLICTS, "other_id IS NOT NULL AND status = 'unreviewed'")

    def listed(self, kind: str, label: str | None, order: str, most: int) -> list[int]:
        """Feature ids of up to `most` detections with a status, or in conflict.

        `order` is a field name, with a minus in front for descending order.
        """
        fields, field = self._layers["detections"].fields().names(), order.lstrip("-")
        tests = ["x0 IS NOT NULL", f"status = '{UNREVIEWED if kind == CONFLICTS else kind}'"]
        if kind in (UNREVIEWED, CONFLICTS):
            disputed = ", ".join(str(row.fid) for row in self._detections_with(self.conflicts()))
            tests.append(f"fid {'NOT ' * (kind == UNREVIEWED)}IN ({disputed})")
        if label:
            tests.append(f"hex(label) = '{label.encode().hex().upper()}'")
        key = field if field in fields else "fid"
        if field == "score" and "taught_score" in fields:
            key = "coalesce(taught_score, score)"
        rows = f"SELECT fid + 0 AS n FROM detections WHERE {' AND '.join(tests)}"  # noqa: S608 # nosec B608
        way = "DESC" if order.startswith("-") else "ASC"
        query = f"{rows} ORDER BY {key} IS NULL, {key} {way}, fid LIMIT {most:d}"
        return [fid for (fid,) in self._sql(query)]

    def links(self) -> list[Link]:
        """The links that are not rejected, and whose detections are not rejected."""
        if not self.has("links"):
            return []
        images = dict(self._sql("SELECT id, image FROM detections WHERE status != 'rejected'"))
        lines = {row["image"]: row["line"] for row in self.rows("footprints")}
        query = "SELECT fid + 0 AS n, from_id, to_id, probability, status FROM links"
        found = []
        for fid, a, b, probability, status in self._sql(query):
            if status != REJECTED and a in images and b in images:
                photos, flown = (images[a], images[b]), (lines.get(images[a]), lines.get(images[b]))
                found.append(Link(fid, (a, b), probability or 0, status == ACCEPTED, photos, flown))
        return found

    def judged_links(self) -> int:
        query = "SELECT count(*) FROM links WHERE status != 'unreviewed'"
        return self._sql(query)[0][0] if self.has("links") else 0

    def row(self, table: str, fid: int) -> Row:
        return _row(table, self._layers[table].getFeature(fid))

    def rows(self, table: str, **equal: Any) -> list[Row]:
        tests = [QgsExpression.createFieldEqualityExpression(*test) for test in equal.items()]
        return self._where(table, " AND ".join(tests) or "true")

    def _where(self, table: str, expression: str) -> list[Row]:
        request = QgsFeatureRequest().setFilterExpression(expression)
        found = self._layers[table].getFeatures(request) if self.has(table) else ()
        return [_row(table, feature) for feature in found]


def _row(table: str, feature: QgsFeature) -> Row:
    values = (None if value == NULL else value for value in feature.attributes())
    return Row(table, feature.id(), dict(zip(feature.fields().names(), values)), feature.geometry())

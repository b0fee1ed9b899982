"""The GeoPackage under review. Each verdict is in the file as soon as it is given."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDateTime

UNREVIEWED, ACCEPTED, REJECTED = "unreviewed", "accepted", "rejected"
BOX = "x0", "y0", "x1", "y1"
_ON_BOXES = {ACCEPTED: "accept", REJECTED: "reject", UNREVIEWED: "undo"}
_ON_PAIRS = {ACCEPTED: "same", REJECTED: "different", UNREVIEWED: "undo"}
_TABLES = "detections", "reviews", "coverage", "audit", "links", "individuals", "skyfauna"


class NotSaved(Exception):
    """Its message is for the user."""


@dataclass(frozen=True)
class Row:
    """A detection, or an image or window of one."""

    table: str
    fid: int
    values: dict[str, Any]
    geometry: QgsGeometry

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    @property
    def box(self) -> list[float] | None:
        return None if self["x0"] is None else [self[name] for name in BOX]

    def holds(self, x: float, y: float) -> bool:
        box = self.box
        return box is not None and box[0] <= x < box[2] and box[1] <= y < box[3]


class Survey:
    def __init__(self, file: Path) -> None:
        self.file, options = file, QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
        options.skipCrsValidation = True
        self._options = options
        layers = (
            QgsVectorLayer(f"{file}|layername={name}", name, "ogr", options) for name in _TABLES
        )
        self._layers = {layer.name(): layer for layer in layers if layer.isValid()}
        if not {"detections", "reviews"} <= set(self._layers):
            raise NotSaved(f"{file.name} is not a GeoPackage of Skyfauna's detections.")
        self.crs = self._layers["detections"].crs()
        self.points = self._layers["detections"].geometryType() == 0
        self._undoing: list[Callable[[], Row]] = []
        self._unpairing: list[Callable[[], Row]] = []
        self._hashes: dict[str, str] = {}

    def close(self) -> None:
        self._layers.clear()

    def has(self, table: str) -> bool:
        return table in self._layers

    def _sql(self, query: str) -> list[list[Any]]:
        """No text of a user's goes into these. A database connection would keep the file open."""
        rows = QgsVectorLayer(
            f"{self.file}|layername=detections|subset={query}", "", "ogr", self._options
        )
        return [
            [None if one == NULL else one for one in row.attributes()] for row in rows.getFeatures()
        ]

    def tally(self) -> dict[str, int]:
        return dict(self._sql("SELECT status, count(*) FROM detections GROUP BY status"))

    def labels(self) -> list[str]:
        query = "SELECT label FROM detections GROUP BY label ORDER BY count(*) DESC LIMIT 9"
        return [label for (label,) in self._sql(query) if label]

    def waiting(self, most: int) -> list[int]:
        """Unreviewed detections, the most useful first."""
        ordered = "review_order" in self._layers["detections"].fields().names()
        first = "review_order IS NULL, review_order, " if ordered else ""
        return self._unreviewed("detections", first + "fid", most)

    def doubtful_links(self, most: int) -> list[int]:
        return (
            self._unreviewed("links", "abs(probability - 0.5)", most) if self.has("links") else []
        )

    def _unreviewed(self, table: str, order: str, most: int) -> list[int]:
        rows = f"SELECT fid + 0 AS n FROM {table} WHERE status = 'unreviewed'"  # noqa: S608 # nosec B608
        return [fid for (fid,) in self._sql(f"{rows} ORDER BY {order} LIMIT {most:d}")]

    def row(self, table: str, fid: int) -> Row:
        return _row(table, self._layers[table].getFeature(fid))

    def rows(self, table: str, **equal: Any) -> list[Row]:
        tests = [QgsExpression.createFieldEqualityExpression(*test) for test in equal.items()]
        request = QgsFeatureRequest().setFilterExpression(" AND ".join(tests) or "true")
        found = self._layers[table].getFeatures(request) if self.has(table) else ()
        return [_row(table, feature) for feature in found]

    def judge(self, row: Row, status: str, label: str | None = None) -> None:
        before = self.row(row.table, row.fid)
        self._judge(before, status, label or before["label"])
        self._undoing.append(lambda: self._judge(before, before["status"], before["label"]))

    def _judge(self, row: Row, status: str, label: str) -> Row:
        verdict = _ON_BOXES.get(status, "undo")
        verdict = "relabel" if verdict == "accept" and label != row["label"] else verdict
        self._change(row, status=status, label=label)
        self._record(verdict, row, label=label, shape=self._text(row.geometry))
        return self.row(row.table, row.fid)

    def add(self, image: str, box: Sequence[float], label: str, place: dict[str, Any]) -> Row:
        """`place` is the backend's answer for that box."""
        values = {"image": image, "label": label, "status": ACCEPTED, **dict(zip(BOX, box))}
        number = self._sql("SELECT coalesce(max(CAST(id AS INTEGER)), 0) + 1 FROM detections")[0][0]
        values.update(id=number, length_m=place["length_m"])
        row = self.row(
            "detections",
            self._insert("detections", values, QgsGeometry.fromWkt(place["wkt"] or "")),
        )
        self._record("add", row, label=label, shape=self._text(row.geometry))

        def remove() -> Row:
            self._record("undo", row, label=label, shape=self._text(row.geometry))
            self._check(self._layers["detections"].dataProvider().deleteFeatures([row.fid]))
            return row

        self._undoing.append(remove)
        return row

    def mark(self, window: Row, complete: bool) -> None:
        """An image, or a raster's window, in which every animal has an accepted box."""
        self._mark(window, complete)
        self._undoing.append(lambda: self._mark(window, not complete))

    def _mark(self, window: Row, complete: bool) -> Row:
        for table in ("coverage", "audit"):
            for row in self.rows(table, image=window["image"]):
                if row.box == window.box:
                    self._change(row, complete=complete)
        self._record("complete" if complete else "incomplete", window)
        return window

    def compare(self, one: Row, other: Row, status: str, link: Row | None) -> None:
        ways = ((one, other), (other, one))
        links = (row for a, b in ways for row in self.rows("links", from_id=a["id"], to_id=b["id"]))
        link = link or next(links, None)
        self._compare(one, other, status, link)
        before = link["status"] if link else UNREVIEWED
        self._unpairing.append(lambda: self._compare(one, other, before, link))

    def _compare(self, one: Row, other: Row, status: str, link: Row | None) -> Row:
        if link:
            self._change(link, status=status)
        line = one.geometry.centroid().shortestLine(other.geometry.centroid())
        theirs = {f"other_{name}": value for name, value in self._key(other).items()}
        self._record(_ON_PAIRS.get(status, "undo"), one, shape=self._text(line), **theirs)
        return link or one

    def undo(self, of_pairs: bool = False) -> Row | None:
        """The row that the last verdict of that kind was on."""
        stack = self._unpairing if of_pairs else self._undoing
        if not stack:
            return None
        row = stack[-1]()
        stack.pop()
        return row

    def reorder(self, ranks: Iterable[dict[str, Any]]) -> None:
        """Rows that the taught model has not scored follow those that it has."""
        provider = self._layers["detections"].dataProvider()
        for name, like in (("taught_score", "score"), ("review_order", "x0")):
            if name not in provider.fields().names():
                self._check(
                    provider.addAttributes([QgsField(name, provider.fields().field(like).type())])
                )
        self._layers["detections"].updateFields()
        score, order = map(provider.fieldNameIndex, ("taught_score", "review_order"))
        fids = dict(self._sql("SELECT id, fid + 0 AS n FROM detections"))
        ranks = [one for one in ranks if one["id"] in fids]
        first = (
            self._sql("SELECT coalesce(min(review_order), 0) FROM detections")[0][0]
            - len(ranks)
            - 1
        )
        changes = {
            fids[one["id"]]: {score: one["score"], order: first + one["review_order"]}
            for one in ranks
        }
        self._check(provider.changeAttributeValues(changes))

    def _key(self, row: Row) -> dict[str, Any]:
        image = row["image"]
        if image not in self._hashes:
            known = [one["image_hash"] for one in self.rows("coverage", image=image)[:1]]
            path = (self.file.parent / image).parent.resolve() / Path(image).name
            self._hashes[image] = next(filter(None, known), "/".join(path.parts[-2:]))
        return {
            "image": image,
            "image_hash": self._hashes[image],
            **{name: row[name] for name in BOX},
        }

    def _text(self, geometry: QgsGeometry) -> str | None:
        shape, earth = QgsGeometry(geometry), QgsCoordinateReferenceSystem("EPSG:4326")
        if shape.isNull():
            return None
        if self.crs.isValid() and self.crs.ellipsoidAcronym():
            shape.transform(QgsCoordinateTransform(self.crs, earth, QgsProject.instance()))
        return str(shape.asWkt(9))

    def _record(self, verdict: str, row: Row, **more: Any) -> None:
        time = QDateTime.currentDateTimeUtc()
        values = {"time": time, "verdict": verdict, **self._key(row), **more}
        self._insert("reviews", values, QgsGeometry())
        # The layers show this verdict already, unlike one that is appended from another copy. That
        # is how the backend knows, if its status is later set back, that it was withdrawn.
        logged = self._sql("SELECT count(*) FROM reviews")[0][0]
        for mark in self.rows("skyfauna", key="shown"):
            if json.loads(mark["value"])[0] == logged - 1:
                stamp = time.toString("yyyy-MM-ddTHH:mm:ss.zzz")
                self._change(mark, value=json.dumps([logged, stamp]))

    def _insert(self, table: str, values: dict[str, Any], geometry: QgsGeometry) -> int:
        provider = self._layers[table].dataProvider()
        feature = QgsFeature(provider.fields())
        feature.setGeometry(geometry)
        for name, value in values.items():
            if value is not None:
                feature[name] = value
        done, added = provider.addFeatures([feature])
        self._check(done)
        return int(added[0].id())

    def _change(self, row: Row, **values: Any) -> None:
        provider = self._layers[row.table].dataProvider()
        changes = {provider.fieldNameIndex(name): value for name, value in values.items()}
        self._check(provider.changeAttributeValues({row.fid: changes}) and not provider.hasErrors())

    def _check(self, done: bool) -> None:
        providers = [layer.dataProvider() for layer in self._layers.values()]
        causes = [error for provider in providers for error in provider.errors()]
        for provider in providers:
            provider.clearErrors()
        if not done:
            cause = causes[0] if causes else "Is it read-only?"
            raise NotSaved(f"That was not saved to {self.file.name}. {cause}")


def _row(table: str, feature: QgsFeature) -> Row:
    values = (None if value == NULL else value for value in feature.attributes())
    return Row(table, feature.id(), dict(zip(feature.fields().names(), values)), feature.geometry())

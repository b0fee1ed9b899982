"""The GeoPackage under review. Each verdict is in the file as soon as it is given."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsField,
    QgsGeometry,
    QgsProject,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDateTime, Qt

from .stakes import Link

UNREVIEWED, ACCEPTED, REJECTED = "unreviewed", "accepted", "rejected"
BOX = "x0", "y0", "x1", "y1"
_ON_BOXES = {ACCEPTED: "accept", REJECTED: "reject", UNREVIEWED: "undo"}
_ON_PAIRS = {ACCEPTED: "same", REJECTED: "different", UNREVIEWED: "undo"}
CONFLICTS = "conflicts"
_TABLES = "detections", "reviews", "coverage", "footprints", "audit", "links", CONFLICTS, "skyfauna"
_DRAWN = "audit", "plan", "window"  # rows of the log that choose what to check, and judge nothing
_DECIDES = json.dumps({"decides": True})

Undo = Callable[[], None]


class NotSaved(Exception):
    """Its message is for the user."""


class Outdated(NotSaved):
    """Its review has no field for the reviewer."""


def holds(frame: Sequence[float], box: Sequence[float]) -> bool:
    """Whether the middle of the box is in the frame."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return frame[0] <= x < frame[2] and frame[1] <= y < frame[3]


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


class Verdict(NamedTuple):
    row: Row
    status: str
    label: str | None = None
    decides: bool = False
    """It settles a conflict between reviewers."""


class Survey:
    def __init__(self, file: Path, reviewer: str) -> None:
        self.file, self.reviewer = file, reviewer
        self._options = QgsVectorLayer.LayerOptions(loadDefaultStyle=False)
        self._options.skipCrsValidation = True
        self.generation = 0
        """How often it has been opened. Rows from an earlier time may have other numbers."""
        self.changes = 0
        """How often it has been written to, but for the rows of the check."""
        self.stale = False
        """Whether it has had verdicts that the individuals on the map do not follow yet."""
        self.open()

    def open(self) -> None:
        layers = (
            QgsVectorLayer(f"{self.file}|layername={name}", name, "ogr", self._options)
            for name in _TABLES
        )
        found = {layer.name(): layer for layer in layers if layer.isValid()}
        if not {"detections", "reviews"} <= set(found):
            raise NotSaved(f"{self.file.name} is not a GeoPackage of Skyfauna's detections.")
        if not {"reviewer", "detail"} <= set(found["reviews"].fields().names()):
            found.clear()
            raise Outdated(f"{self.file.name} is from an earlier version of Skyfauna.")
        self._layers = found
        self.crs = found["detections"].crs()
        self.on_earth = bool(self.crs.isValid() and self.crs.ellipsoidAcronym())
        self.points = found["detections"].geometryType() == 0
        self._hashes: dict[str, str] = {}
        ((last,),) = self._sql(
            "SELECT coalesce(max(time), '1970-01-01T00:00:00') || '' FROM reviews"
        )
        self._last = _utc(last)
        self._newest: set[str] = set()
        if "follows" in found["reviews"].fields().names():
            keyed = self._sql("SELECT key, follows FROM reviews WHERE key != ''")
            followed = " ".join(follows or "" for _, follows in keyed).split()
            self._newest = {key for key, _ in keyed} - set(followed)
        shown = [json.loads(mark["value"])[0] for mark in self.rows("skyfauna", key="shown")]
        later = "SELECT verdict FROM reviews ORDER BY fid LIMIT -1 OFFSET {:d}"
        self.behind = any(
            verdict not in _DRAWN
            for count in shown
            for (verdict,) in self._sql(later.format(count))
        )
        """Whether the log has verdicts that the layers may not show, such as an added animal."""
        self.generation, self.changes = self.generation + 1, self.changes + 1

    def close(self) -> None:
        self._layers.clear()

    def has(self, table: str) -> bool:
        return table in self._layers

    def _sql(self, query: str) -> list[list[Any]]:
        """No text of a user's goes into these. A database connection would keep the file open.

        Each reads one table: GDAL logs a false error for a query on two.
        """
        rows = QgsVectorLayer(
            f"{self.file}|layername=detections|subset={query}", "", "ogr", self._options
        )
        return [
            [None if one == NULL else one for one in row.attributes()] for row in rows.getFeatures()
        ]

    def tally(self) -> dict[str, int]:
        """Detections by status. Those in conflict are counted apart from the unreviewed."""
        tally = dict(self._sql("SELECT status, count(*) FROM detections GROUP BY status"))
        if disputed := len(self.conflicts()):
            tally.update({CONFLICTS: disputed, UNREVIEWED: tally[UNREVIEWED] - disputed})
        return tally

    def labels(self) -> list[str]:
        query = "SELECT label FROM detections GROUP BY label ORDER BY count(*) DESC, label LIMIT 9"
        return [label for (label,) in self._sql(query) if label]

    def animal_px(self) -> float | None:
        query = "SELECT coalesce(avg(x1 - x0 + y1 - y0) / 2, 0.0) FROM detections"
        return self._sql(query)[0][0] or None

    def conflicts(self) -> dict[Any, str]:
        """Who said what, by the id of each detection that awaits a decision."""
        said = {row["id"]: row["said"] for row in self._where(CONFLICTS, "other_id IS NULL")}
        return {
            row["id"]: said[row["id"]] for row in self._with(said) if row["status"] == UNREVIEWED
        }

    def _with(self, ids: Iterable[Any]) -> list[Row]:
        listed = ", ".join(map(QgsExpression.quotedValue, ids))
        return self._where("detections", f'"id" IN ({listed})') if listed else []

    def disputed_pairs(self) -> list[Row]:
        """The rows of `conflicts` that await a decision on two sightings."""
        return self._where(CONFLICTS, "other_id IS NOT NULL AND status = 'unreviewed'")

    def listed(self, kind: str, label: str | None, order: str, most: int) -> list[int]:
        """Detections of a status, or in conflict. `order` is a field, after a minus to descend."""
        fields, field = self._layers["detections"].fields().names(), order.lstrip("-")
        tests = ["x0 IS NOT NULL", f"status = '{UNREVIEWED if kind == CONFLICTS else kind}'"]
        if kind in (UNREVIEWED, CONFLICTS):
            disputed = ", ".join(str(row.fid) for row in self._with(self.conflicts()))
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
        """Those that stand, between detections that do."""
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

    def judge(
        self, verdicts: Sequence[Verdict], window: Row | None = None, complete: bool = True
    ) -> Undo:
        """A `window` is an image, or part of a raster, in which every animal is now accepted."""
        log, changes, back = [], [], []
        for verdict in verdicts:
            row = self.row("detections", verdict.row.fid)
            label = row["label"] if verdict.status == REJECTED else verdict.label or row["label"]
            if (verdict.status, label) == (row["status"], row["label"]):
                continue
            said = _ON_BOXES.get(verdict.status, "undo")
            said = "relabel" if said == "accept" and label != row["label"] else said
            detail = _DECIDES if verdict.decides else None
            log.append(self._entry(said, row, label=label, detail=detail))
            changes.append((row, {"status": verdict.status, "label": label}))
            back.append((Verdict(row, row["status"], row["label"]), verdict.status))
        was = bool(window and self.row(window.table, window.fid)["complete"])
        if window and was != complete:
            log.append(self._entry("complete" if complete else "incomplete", window))
            for table in ("coverage", "audit"):
                own = (one for one in self.rows(table, image=window["image"]))
                changes += [(one, {"complete": complete}) for one in own if one.box == window.box]
        self._record(log, changes)

        def undo() -> None:
            # A box that has had another verdict since keeps it.
            now = ((one, self.row("detections", one.row.fid), given) for one, given in back)
            self.judge([one for one, row, given in now if row["status"] == given], window, was)

        return undo

    def add(self, image: str, box: Sequence[float], label: str, place: dict[str, Any]) -> Undo:
        """`place` is the backend's answer for that box."""
        values = {"image": image, "label": label, "status": ACCEPTED, **dict(zip(BOX, box))}
        number = self._sql("SELECT coalesce(max(CAST(id AS INTEGER)), 0) + 1 FROM detections")[0][0]
        values.update(id=number, length_m=place["length_m"])
        (fid,) = self._insert("detections", [values], QgsGeometry.fromWkt(place["wkt"] or ""))
        row = self.row("detections", fid)
        self._record([self._entry("add", row, label=label)])

        def undo() -> None:
            self._record([self._entry("undo", row, label=label)])
            self._check(self._layers["detections"].dataProvider().deleteFeatures([row.fid]))

        return undo

    def compare(self, one: Row, other: Row, status: str) -> Undo:
        ways = ((one, other), (other, one))
        links = [row for a, b in ways for row in self.rows("links", from_id=a["id"], to_id=b["id"])]
        ids = {one["id"], other["id"]}
        disputed = [row for row in self.disputed_pairs() if {row["id"], row["other_id"]} == ids]
        line = one.geometry.centroid().shortestLine(other.geometry.centroid())
        theirs = {f"other_{name}": value for name, value in self._key(other).items()}

        def give(status: str, detail: str | None = None) -> None:
            entry = self._entry(_ON_PAIRS[status], one, shape=self._text(line), **theirs)
            changes = [(row, {"status": status}) for row in (*links, *disputed)]
            self._record([{**entry, "detail": detail}], changes)

        give(status, _DECIDES if disputed else None)
        return lambda: give(links[0]["status"] if links else UNREVIEWED)

    def append(self, rows: Sequence[dict[str, Any]]) -> None:
        """Rows that the check has made. The animals that they add reach the layers later."""
        if not rows:
            return
        fields = self._layers["reviews"].fields().names()
        log = [
            {**{name: row.get(name) for name in fields if name != "fid"}, "time": _utc(row["time"])}
            for row in rows
        ]
        self._log(log)
        self._last = max(self._last, *(entry["time"] for entry in log))
        said = {row["id"]: row for row in rows if row.get("id") is not None and row.get("status")}
        if any(row["verdict"] not in _DRAWN for row in rows):
            self.stale = self.behind = True
        changes = []
        for row in self._with(said):
            new = said[row["id"]]
            # The check numbers the animals that are only in the log by itself.
            same = Path(row["image"]).name == Path(new["image"]).name
            if same and row.box and holds(row.box, [new[name] for name in BOX]):
                label = new.get("label") if new["status"] != REJECTED else None
                changes.append((row, {"status": new["status"], "label": label or row["label"]}))
        self._change(changes)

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
        if (shape := QgsGeometry(geometry)).isNull():
            return None
        if self.on_earth:
            earth = QgsCoordinateReferenceSystem("EPSG:4326")
            shape.transform(QgsCoordinateTransform(self.crs, earth, QgsProject.instance()))
        return str(shape.asWkt(9))

    def _entry(self, verdict: str, row: Row, **more: Any) -> dict[str, Any]:
        own = {"verdict": verdict, "reviewer": self.reviewer, "shape": self._text(row.geometry)}
        return {**own, **self._key(row), **more}

    def _record(
        self, log: list[dict[str, Any]], changes: Sequence[tuple[Row, dict[str, Any]]] = ()
    ) -> None:
        if not log:
            return
        # The last verdict holds, so these follow the rest even if a colleague's clock was ahead.
        self._last = time = max(QDateTime.currentDateTimeUtc(), self._last.addMSecs(1))
        self._log([{**entry, "time": time} for entry in log])
        self.changes, self.stale = self.changes + 1, True
        self._change(changes)
        # The layers show these verdicts already, unlike those that are appended from another copy.
        # That is how the backend knows, if a status is later set back, that it was withdrawn.
        logged = self._sql("SELECT count(*) FROM reviews")[0][0]
        shown = json.dumps([logged, time.toString("yyyy-MM-ddTHH:mm:ss.zzz")])
        for mark in self.rows("skyfauna", key="shown"):
            if json.loads(mark["value"])[0] == logged - len(log):
                self._change([(mark, {"value": shown})])

    def _log(self, rows: list[dict[str, Any]]) -> None:
        """Each verdict names those that it follows, so that a merge knows what it overrules."""
        newest, chained = self._newest, "follows" in self._layers["reviews"].fields().names()
        for row in rows:
            if chained and row["verdict"] not in _DRAWN:
                if not row.get("key"):
                    row.update(key=uuid4().hex, follows=" ".join(sorted(newest)) or None)
                newest = newest - set((row.get("follows") or "").split()) | {row["key"]}
        self._insert("reviews", rows)
        self._newest = newest

    def _insert(
        self, table: str, rows: Iterable[dict[str, Any]], geometry: QgsGeometry | None = None
    ) -> list[int]:
        """In one transaction."""
        provider, features = self._layers[table].dataProvider(), []
        for values in rows:
            features.append(feature := QgsFeature(provider.fields()))
            feature.setGeometry(geometry or QgsGeometry())
            for name, value in values.items():
                if value is not None:
                    feature[name] = value
        done, added = provider.addFeatures(features, QgsFeatureSink.Flag.RollBackOnErrors)
        self._check(done)
        return [int(feature.id()) for feature in added]

    def _change(self, changes: Sequence[tuple[Row, dict[str, Any]]]) -> None:
        for table in {row.table for row, _ in changes}:
            provider = self._layers[table].dataProvider()
            own = {
                row.fid: {provider.fieldNameIndex(name): value for name, value in values.items()}
                for row, values in changes
                if row.table == table
            }
            self._check(provider.changeAttributeValues(own) and not provider.hasErrors())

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


def _utc(iso: str) -> QDateTime:
    zoned = iso if iso.endswith("Z") or "+" in iso else f"{iso}Z"
    return QDateTime.fromString(zoned, Qt.DateFormat.ISODateWithMs).toUTC()

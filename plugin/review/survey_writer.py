"""Writes to the GeoPackage under review. Each verdict is saved as soon as it is given."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsFeatureSink,
    QgsField,
    QgsGeometry,
    QgsProject,
)
from qgis.PyQt.QtCore import QDateTime, Qt

from .rows import ACCEPTED, BOX, REJECTED, SAMPLING_ROWS, UNREVIEWED, Row, Verdict, holds
from .survey_reader import ReviewError, SurveyReader

_BOX_VERDICTS = {ACCEPTED: "accept", REJECTED: "reject", UNREVIEWED: "undo"}
_PAIR_VERDICTS = {ACCEPTED: "same", REJECTED: "different", UNREVIEWED: "undo"}
_DECIDES = json.dumps({"decides": True})

Undo = Callable[[], None]


class SurveyWriter(SurveyReader):
    def __init__(self, file: Path, reviewer: str) -> None:
        self.reviewer = reviewer
        self.changes = 0
        """A counter of writes and reopenings. Rows from the check do not raise it."""
        self.stale = False
        """Whether there are verdicts that the individuals on the map do not reflect yet."""
        super().__init__(file)

    def open(self) -> None:
        super().open()
        self.changes += 1
        self._hashes: dict[str, str] = {}
        ((last,),) = self._sql(
            "SELECT coalesce(max(time), '1970-01-01T00:00:00') || '' FROM reviews"
        )
        self._last_time = _utc(last)
        self._newest_keys: set[str] = set()
        if "follows" in self._layers["reviews"].fields().names():
            keyed = self._sql("SELECT key, follows FROM reviews WHERE key != ''")
            followed = " ".join(follows or "" for _, follows in keyed).split()
            self._newest_keys = {key for key, _ in keyed} - set(followed)

    def judge(
        self, verdicts: Sequence[Verdict], window: Row | None = None, complete: bool = True
    ) -> Undo:
        """Log verdicts on detections, and update their status.

        A `window` is an image, or part of a raster, to mark as `complete`: every animal in it has
        been accepted.
        """
        log, changes, back = [], [], []
        for verdict in verdicts:
            row = self.row("detections", verdict.row.fid)
            label = row["label"] if verdict.status == REJECTED else verdict.label or row["label"]
            if (verdict.status, label) == (row["status"], row["label"]):
                continue
            said = _BOX_VERDICTS.get(verdict.status, "undo")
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
            # Leave alone any detection that has had a later verdict.
            now = ((one, self.row("detections", one.row.fid), given) for one, given in back)
            self.judge([one for one, row, given in now if row["status"] == given], window, was)

        return undo

    def add(self, image: str, box: Sequence[float], label: str, place: dict[str, Any]) -> Undo:
        """Add a missed animal. `place` is the backend's answer with the box's ground geometry."""
        values = {"image": image, "label": label, "status": ACCEPTED, **dict(zip(BOX, box))}
        number = self._sql("SELECT coalesce(max(CAST(id AS INTEGER)), 0) + 1 FROM detections")[0][0]
        values.update(id=number, length_m=place["length_m"])
        (fid,) = self._insert("detections", [values], QgsGeometry.fromWkt(place["wkt"] or ""))
        row = self.row("detections", fid)
        self._record([self._entry("add", row, label=label)])

        def undo() -> None:
            self._record([self._entry("undo", row, label=label)])
            self._raise_unless(self._layers["detections"].dataProvider().deleteFeatures([row.fid]))

        return undo

    def compare(self, one: Row, other: Row, status: str) -> Undo:
        """Log whether two sightings are the same animal (accepted) or different (rejected)."""
        ways = ((one, other), (other, one))
        links = [row for a, b in ways for row in self.rows("links", from_id=a["id"], to_id=b["id"])]
        ids = {one["id"], other["id"]}
        disputed = [row for row in self.disputed_pairs() if {row["id"], row["other_id"]} == ids]
        line = one.geometry.centroid().shortestLine(other.geometry.centroid())
        theirs = {f"other_{name}": value for name, value in self._box_key(other).items()}

        def give(status: str, detail: str | None = None) -> None:
            entry = self._entry(_PAIR_VERDICTS[status], one, shape=self._wkt(line), **theirs)
            changes = [(row, {"status": status}) for row in (*links, *disputed)]
            self._record([{**entry, "detail": detail}], changes)

        give(status, _DECIDES if disputed else None)
        return lambda: give(links[0]["status"] if links else UNREVIEWED)

    def append(self, rows: Sequence[dict[str, Any]]) -> None:
        """Log the rows from the backend's check. Added animals reach the layers on linking."""
        if not rows:
            return
        fields = self._layers["reviews"].fields().names()
        log = [
            {**{name: row.get(name) for name in fields if name != "fid"}, "time": _utc(row["time"])}
            for row in rows
        ]
        self._log(log)
        self._last_time = max(self._last_time, *(entry["time"] for entry in log))
        said = {row["id"]: row for row in rows if row.get("id") is not None and row.get("status")}
        if any(row["verdict"] not in SAMPLING_ROWS for row in rows):
            self.stale = self.behind = True
        changes = []
        for row in self._detections_with(said):
            new = said[row["id"]]
            # The check gives its own ids to animals that are only in the log, so an id may belong
            # to another detection here. The image and the position must match too.
            same = Path(row["image"]).name == Path(new["image"]).name
            if same and row.box and holds(row.box, [new[name] for name in BOX]):
                label = new.get("label") if new["status"] != REJECTED else None
                changes.append((row, {"status": new["status"], "label": label or row["label"]}))
        self._change(changes)

    def reorder(self, ranks: Iterable[dict[str, Any]]) -> None:
        """Store a taught model's scores and review order. Unscored detections come last."""
        provider = self._layers["detections"].dataProvider()
        for name, like in (("taught_score", "score"), ("review_order", "x0")):
            if name not in provider.fields().names():
                self._raise_unless(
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
        self._raise_unless(provider.changeAttributeValues(changes))

    def _box_key(self, row: Row) -> dict[str, Any]:
        """The fields that identify a box in the review log."""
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

    def _wkt(self, geometry: QgsGeometry) -> str | None:
        """The geometry as WKT, in WGS 84 if the survey is georeferenced."""
        if (shape := QgsGeometry(geometry)).isNull():
            return None
        if self.on_earth:
            earth = QgsCoordinateReferenceSystem("EPSG:4326")
            shape.transform(QgsCoordinateTransform(self.crs, earth, QgsProject.instance()))
        return str(shape.asWkt(9))

    def _entry(self, verdict: str, row: Row, **more: Any) -> dict[str, Any]:
        own = {"verdict": verdict, "reviewer": self.reviewer, "shape": self._wkt(row.geometry)}
        return {**own, **self._box_key(row), **more}

    def _record(
        self, log: list[dict[str, Any]], changes: Sequence[tuple[Row, dict[str, Any]]] = ()
    ) -> None:
        """Log rows with the current time, and make the matching changes to the layers."""
        if not log:
            return
        # The latest verdict wins, so these must come last even if a colleague's clock was fast.
        self._last_time = time = max(QDateTime.currentDateTimeUtc(), self._last_time.addMSecs(1))
        self._log([{**entry, "time": time} for entry in log])
        self.changes, self.stale = self.changes + 1, True
        self._change(changes)
        # `shown` is the number of log rows that the layers reflect. With it the backend can tell
        # a status that the user reset from a verdict that was appended from another copy.
        logged = self._sql("SELECT count(*) FROM reviews")[0][0]
        shown = json.dumps([logged, time.toString("yyyy-MM-ddTHH:mm:ss.zzz")])
        for mark in self.rows("skyfauna", key="shown"):
            if json.loads(mark["value"])[0] == logged - len(log):
                self._change([(mark, {"value": shown})])

    def _log(self, rows: list[dict[str, Any]]) -> None:
        """Each verdict names the latest ones before it, so a merge knows which it overrules."""
        newest, chained = self._newest_keys, "follows" in self._layers["reviews"].fields().names()
        for row in rows:
            if chained and row["verdict"] not in SAMPLING_ROWS:
                if not row.get("key"):
                    row.update(key=uuid4().hex, follows=" ".join(sorted(newest)) or None)
                newest = newest - set((row.get("follows") or "").split()) | {row["key"]}
        self._insert("reviews", rows)
        self._newest_keys = newest

    def _insert(
        self, table: str, rows: Iterable[dict[str, Any]], geometry: QgsGeometry | None = None
    ) -> list[int]:
        """Add rows in one transaction, and return their feature ids."""
        provider, features = self._layers[table].dataProvider(), []
        for values in rows:
            features.append(feature := QgsFeature(provider.fields()))
            feature.setGeometry(geometry or QgsGeometry())
            for name, value in values.items():
                if value is not None:
                    feature[name] = value
        done, added = provider.addFeatures(features, QgsFeatureSink.Flag.RollBackOnErrors)
        self._raise_unless(done)
        return [int(feature.id()) for feature in added]

    def _change(self, changes: Sequence[tuple[Row, dict[str, Any]]]) -> None:
        for table in {row.table for row, _ in changes}:
            provider = self._layers[table].dataProvider()
            own = {
                row.fid: {provider.fieldNameIndex(name): value for name, value in values.items()}
                for row, values in changes
                if row.table == table
            }
            self._raise_unless(provider.changeAttributeValues(own) and not provider.hasErrors())

    def _raise_unless(self, done: bool) -> None:
        providers = [layer.dataProvider() for layer in self._layers.values()]
        causes = [error for provider in providers for error in provider.errors()]
        for provider in providers:
            provider.clearErrors()
        if not done:
            cause = causes[0] if causes else "Check that the file is not read-only."
            raise ReviewError(f"Your change was not saved to {self.file.name}. {cause}")


def _utc(iso: str) -> QDateTime:
    zoned = iso if iso.endswith("Z") or "+" in iso else f"{iso}Z"
    return QDateTime.fromString(zoned, Qt.DateFormat.ISODateWithMs).toUTC()

"""The review: an append-only log of verdicts, from which every status and tick is derived.

A verdict is keyed by its image's hash and a pixel box or a drawn shape. It overrules the verdicts
on the same thing that its copy already held. Differing verdicts from separate copies are a
conflict.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame, GeoSeries

from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX, REVIEWS, conform
from skyfauna.survey.conflicts import settled, twins, unmarked
from skyfauna.survey.history import History
from skyfauna.survey.verdict_matches import as_text, fitting, shapes_of

ACCEPT, RELABEL, ADD, REJECT, RENAME, UNDO = "accept", "relabel", "add", "reject", "rename", "undo"
SAME, DIFFERENT, COMPLETE, INCOMPLETE, AUDIT = (
    "same",
    "different",
    "complete",
    "incomplete",
    "audit",
)
PLAN, WINDOW = "plan", "window"
"""The start of a sequential check, and each window that it draws."""
STATUS_OF = {
    **dict.fromkeys((ACCEPT, RELABEL, ADD), schema.ACCEPTED),
    REJECT: schema.REJECTED,
    **dict.fromkeys((RENAME, UNDO), schema.UNREVIEWED),
}
STATUS_OF_PAIR = {SAME: schema.ACCEPTED, DIFFERENT: schema.REJECTED, UNDO: schema.UNREVIEWED}
VERDICTS = {*STATUS_OF, *STATUS_OF_PAIR, COMPLETE, INCOMPLETE, AUDIT, PLAN, WINDOW}
FROM_LABELS = "labels"
"""The `origin` of verdicts that came from a file of labels."""
FROM_REPLAY = "replay"
"""The `origin` of a simulated reviewer's verdicts."""

END = ["image", "image_hash", *BOX]
_WINDOW = ["image_hash", *BOX]
_SAID = ["verdict", "label", *_WINDOW, "shape", *(f"other_{name}" for name in _WINDOW), "draw"]
_ROW = ["time", *_SAID, "reviewer", "detail"]
"""Rows that are equal in these fields are duplicates."""


def now() -> pd.Timestamp:
    return pd.Timestamp.now(UTC).tz_localize(None).ceil("ms")


@dataclass(frozen=True, eq=False)
class Review:
    rows: pd.DataFrame = field(default_factory=lambda: conform(pd.DataFrame(), REVIEWS))
    """Sorted by time. That order decides only among verdicts with no reviewer's name."""

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of_file(cls, rows: pd.DataFrame, shown: int) -> "Review":
        """From a file's rows. The first `shown` were given in that file, and the rest pasted in."""
        own = rows[:shown]
        new = own.index[_unkeyed(own)]
        if len(new):
            rows = pd.concat([_following(own, cls(own[: new[0]])), rows[shown:]])
        return cls().joined(rows)

    @cached_property
    def history(self) -> History:
        return History(self.rows)

    @property
    def reviewers(self) -> dict[str, int]:
        """How many verdicts each person has given, by name."""
        names = self.rows["reviewer"][self.rows["key"].notna()]
        return {name: int(count) for name, count in sorted(names.value_counts().items())}

    @property
    def last_reviewer(self) -> str | None:
        """Who gave the latest verdict. None if nobody has, or nobody since a merge."""
        names = set(self.rows["reviewer"][self.history.newest])
        return names.pop() if len(names) == 1 else None

    def joined(self, rows: pd.DataFrame) -> "Review":
        """Add rows from any source, without duplicates. Imported labels are sorted first.

        A named row with no `follows` follows only its reviewer's earlier rows.
        """
        if rows.empty:
            return self
        rows = conform(pd.concat([self.rows, conform(rows, REVIEWS)], ignore_index=True), REVIEWS)
        if (again := rows.duplicated(_ROW)).any():
            rows = _once(rows, again)
        if (new := _unkeyed(rows)).any():
            keys = rows["key"].fillna(_keys(rows[new]))
            before = keys.dropna().groupby(rows["reviewer"]).shift()
            rows = rows.assign(key=keys, follows=rows["follows"].mask(new, before))
        order = np.lexsort([rows["time"], rows["origin"] != FROM_LABELS])
        return Review(rows.iloc[order].reset_index(drop=True))

    def then(
        self, rows: pd.DataFrame, time: pd.Timestamp, shown: "Review | None" = None
    ) -> "Review":
        """Add verdicts that follow all the existing ones, or only those that were `shown`."""
        if rows.empty:
            return self
        last = self.rows["time"].max()
        time = time if pd.isna(last) else max(time, last + pd.Timedelta(1, "ms"))
        rows = pd.DataFrame(rows).reindex(columns=list(REVIEWS)).assign(time=time, key=None)
        rows = conform(rows, REVIEWS).drop_duplicates(_ROW, keep="last", ignore_index=True)
        return self.joined(_following(rows, self if shown is None else shown))

    def news_among(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows that the log does not already have, ignoring time and reviewer."""
        both = pd.concat([self.rows, conform(rows, REVIEWS)])
        return rows[~both.duplicated(_SAID).to_numpy()[len(self) :]]

    def rekeyed(self, key_now: Callable[[str, str], str]) -> "Review":
        """Replace each image's key with `key_now(location, key)`."""
        rows = self.rows.copy()
        for end in ("", "other_"):
            rows[f"{end}image_hash"] = per_image(rows, key_now, end).astype("str")
        return Review(rows)

    @cached_property
    def _on_boxes(self) -> pd.DataFrame:
        """The verdicts on boxes, with more columns.

        `mark` numbers each distinct box, `born` is the row that first names it, `drew` is whether a
        person added it, and `erased` is whether this row undoes an added box.
        """
        rows = self.rows[
            self.rows["verdict"].isin(STATUS_OF) & self.rows["other_image_hash"].isna()
        ]
        mark, number = _marks(rows), rows.index.to_series()
        born = number.groupby(mark).transform("first")
        added = (
            number[rows["verdict"] == ADD].groupby(mark).first().reindex(mark).set_axis(rows.index)
        )
        # Another's verdict on an added box may bear an earlier time than the box.
        born = born.mask(added.notna() & ~self.history.saw(added.fillna(born), born), added).astype(
            int
        )
        drew = pd.Series(self.rows["verdict"].to_numpy()[born] == ADD, rows.index)
        return rows.assign(
            status=rows["verdict"].map(STATUS_OF).astype("str"),
            mark=mark,
            born=born,
            drew=drew,
            erased=drew & (rows["verdict"] == UNDO),
        )

    @cached_property
    def _holding(self) -> pd.DataFrame:
        """The verdicts on boxes that were not overruled.

        `objects` marks the erasing of a drawn box that another person judged in the meantime.
        """
        rows = self._on_boxes[self.history.holding(self._on_boxes["mark"])]
        erased = rows["erased"].groupby(rows["mark"]).transform("all")
        return rows.assign(objects=rows["erased"] & ~erased, erased=erased)

    @cached_property
    def standing(self) -> pd.DataFrame:
        """The verdict that applies to each box or shape, with its `status`."""
        return settled(self._holding.assign(subject=self._holding["mark"]))

    def _subjects(self, detections: GeoDataFrame) -> pd.Series:
        """For each mark, its row in the detections, or a negative id if it matches none."""
        rows = self._holding
        fits = fitting(detections, rows).join(rows[["mark", "drew", "erased"]], "verdict")
        # Erasing a drawn box does not affect another box beneath it.
        beneath = fits["row"].isin(fits["row"][fits["drew"] & ~fits["erased"]])
        beneath |= detections["score"].notna().to_numpy()[fits["row"]]
        fits = fits[~(fits["erased"] & beneath)]
        marks = pd.Series(np.unique(rows["mark"])).set_axis(np.unique(rows["mark"]))
        row = fits.groupby("mark")["row"].min().reindex(marks.index)
        if self.history.is_forked and rows["drew"].any():
            marks.update(twins(rows[rows["drew"]], detections, self.history))
            row = row.fillna(row.groupby(marks).transform("min"))
        return row.fillna(-1 - marks).astype(int)

    def by_animal(self, detections: GeoDataFrame) -> pd.DataFrame:
        """Every verdict on a box, with its `status`, and one `subject` for each animal."""
        rows = self._on_boxes
        return rows.assign(subject=rows["mark"].map(self._subjects(detections)))

    def on(self, detections: GeoDataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each detection's verdict, if any, and the verdicts that match no detection.

        `detections` must come from `Survey.keyed`, here and in the other methods.
        """
        rows, history = self._holding, self.history
        rows = rows.assign(subject=rows["mark"].map(self._subjects(detections)))
        rows = rows[history.holding(rows["subject"])]
        absent = unmarked(rows, self.finished, detections, history) if history.is_forked else None
        rows = settled(rows, absent)
        fitted = rows[rows["subject"] >= 0].set_index("subject").reindex(range(len(detections)))
        if "two_labels" in fitted:  # a box that the model labelled goes back to that label
            torn = fitted["two_labels"].eq(True) & detections["score"].notna().to_numpy()
            fitted["label"] = fitted["label"].mask(torn)
        return fitted.set_axis(detections.index), rows[rows["subject"] < 0]

    def on_pairs(self, detections: GeoDataFrame) -> pd.DataFrame:
        """The verdict that applies to each pair. `a` and `b` are rows of the detections."""
        rows = self.rows[self.rows["other_image_hash"].notna()]
        ends = np.full((len(rows), 2), -1)
        for end, prefix in enumerate(("", "other_") if len(rows) else ()):
            points = shapely.get_point(shapes_of(rows, detections).to_numpy(), -end)
            own = rows[[prefix + name for name in END]].set_axis(END, axis=1)
            own = own.assign(shape=as_text(GeoSeries(points, crs=detections.crs)), status=None)
            fits = fitting(detections, own.reset_index(drop=True))
            ends[fits["verdict"], end] = fits["row"]
        a, b = np.sort(ends, 1).T
        status = rows["verdict"].map(STATUS_OF_PAIR).astype("str")
        rows = rows.assign(a=a, b=b, subject=a * len(detections) + b, status=status, objects=False)
        rows = rows[(a >= 0) & (a != b)]
        return settled(rows[self.history.holding(rows["subject"])].assign(label=None))

    def pairs(self, detections: GeoDataFrame) -> pd.DataFrame:
        """`a`, `b` and `status`, for the pairs that are known to be the same or different."""
        pairs = self.on_pairs(detections)[["a", "b", "status"]]
        pairs = pairs[pairs["status"].isin([schema.ACCEPTED, schema.REJECTED])]
        return pairs.sort_values(["a", "b"], ignore_index=True)

    def of_links(self, detections: GeoDataFrame, links: pd.DataFrame) -> pd.DataFrame:
        """For each link, its `a`, `b` and `status`. `a` is -1 if one of its ends is gone."""
        ends = [pd.Index(detections["id"]).get_indexer(links[end]) for end in ("from_id", "to_id")]
        rows = pd.DataFrame(np.sort(np.column_stack(ends), 1), columns=["a", "b"])
        rows = rows.merge(self.pairs(detections), "left").set_axis(links.index)
        return rows.fillna({"status": schema.UNREVIEWED})

    @cached_property
    def _ticks(self) -> pd.DataFrame:
        rows = self.rows[self.rows["verdict"].isin([COMPLETE, INCOMPLETE])]
        return rows.assign(window=rows.groupby(_WINDOW, dropna=False).ngroup())

    @cached_property
    def finished(self) -> pd.DataFrame:
        """The named `complete` rows that their reviewer has not undone, numbered by `window`."""
        ticks = self._ticks.dropna(subset="key")
        check = ticks.groupby(["window", "reviewer"]).ngroup()
        ticked = ticks["verdict"] == COMPLETE
        ticks = ticks[ticked & check.isin(check[ticked & self.history.holding(check)])]
        drawn = self.rows[self.rows["verdict"].isin([AUDIT, WINDOW])].drop_duplicates(_WINDOW)
        outlines = ticks[_WINDOW].merge(drawn, "left")["shape"].set_axis(ticks.index)
        return ticks.assign(shape=ticks["shape"].fillna(outlines))

    def complete(self, windows: pd.DataFrame) -> Array:
        """Whether each window is ticked complete. A tick with no box covers its whole image."""
        if (ticks := self._ticks).empty:
            return np.zeros(len(windows), bool)
        ticks = ticks[self.history.holding(ticks["window"])]
        ticks = ticks[_WINDOW].assign(row=ticks.index, ticked=ticks["verdict"] == COMPLETE)
        ticks = ticks.sort_values("ticked").drop_duplicates(_WINDOW, keep="last")
        own = windows[_WINDOW].merge(ticks, "left")
        whole = windows[["image_hash"]].merge(ticks[ticks["x0"].isna()], "left")
        done = np.zeros(len(windows), bool)
        for one, other in ((own, whole), (whole, own)):
            rows = one["row"].fillna(0)
            done |= one["ticked"].eq(True).to_numpy() & ~self.history.saw(
                other["row"].fillna(rows), rows
            )
        return done

    @property
    def is_only_played(self) -> bool:
        """Whether the log holds a simulated review and no person's work."""
        played = self.rows["origin"] == FROM_REPLAY
        return bool(played.any() and (played | (self.rows["verdict"] == AUDIT)).all())

    @property
    def audited(self) -> pd.DataFrame:
        """The images and windows of every audit that was ever drawn."""
        return self.rows[self.rows["verdict"] == AUDIT]

    @property
    def draw(self) -> pd.DataFrame:
        """The latest audit's images and windows, in the order in which they were drawn."""
        rows = self.audited
        return rows[(rows["draw"] == rows["draw"].max()).fillna(False)].drop_duplicates(_WINDOW)

    def with_draw(self, drawn: GeoDataFrame, out_of: int) -> "Review":
        """Log an audit's sample, which replaces any earlier one. The same sample adds nothing."""
        rows = pd.DataFrame(drawn[[*END, "inclusion"]]).assign(
            verdict=AUDIT,
            out_of=out_of,
            shape=as_text(drawn.geometry),
            draw=1 + max(self.audited["draw"].dropna(), default=0),
        )
        chosen = [*_WINDOW, "inclusion", "out_of"]
        same = self.draw[chosen].to_numpy().tolist() == rows[chosen].to_numpy().tolist()
        return self if same else self.then(rows, now())


def per_image(
    rows: pd.DataFrame, function: Callable[[str, str], object], end: str = ""
) -> pd.Series:
    """`function(location, key)` for each row that has a key. It is called once per image."""
    pairs = rows[[f"{end}image", f"{end}image_hash"]].set_axis(["image", "key"], axis=1)
    pairs = pairs.dropna(subset="key").fillna("")
    images = pairs.drop_duplicates()
    values = pd.Series([*map(function, images["image"], images["key"])], images.index, object)
    return (
        pairs.merge(images.assign(value=values), "left")["value"]
        .set_axis(pairs.index)
        .reindex(rows.index)
    )


def _unkeyed(rows: pd.DataFrame) -> pd.Series:
    """Named verdicts that have no key yet. A name on a drawn window only assigns it."""
    drawn = rows["verdict"].isin([AUDIT, PLAN, WINDOW])
    return rows["reviewer"].notna() & rows["key"].isna() & ~drawn


def _keys(rows: pd.DataFrame) -> pd.Series:
    """A hash of each row's content, so that every copy gives it the same key."""
    return pd.util.hash_pandas_object(rows[_ROW], index=False).map("{:016x}".format).astype("str")


def _following(rows: pd.DataFrame, shown: Review) -> pd.DataFrame:
    """Give keys to new rows, and chain them one after another behind `shown`."""
    if not (new := _unkeyed(rows)).any():
        return rows
    keys = _keys(rows[new])
    newest = " ".join(sorted(shown.rows["key"][shown.history.newest])) or None
    follows = pd.Series([newest, *keys[:-1]], keys.index, "str")
    return rows.assign(key=rows["key"].fillna(keys), follows=rows["follows"].mask(new, follows))


def _once(rows: pd.DataFrame, again: pd.Series) -> pd.DataFrame:
    """Drop duplicate rows, and merge their `follows`."""
    row = rows.groupby(_ROW, dropna=False).ngroup()
    known = rows[["follows"]].assign(row=row).dropna().drop_duplicates()
    several = known[known["row"].duplicated(keep=False)].groupby("row")["follows"]
    united = several.agg(lambda own: " ".join(sorted(set(" ".join(own).split()))))
    first = rows[["key", "follows"]].groupby(row).transform("first")
    follows = row.map(united).astype("str").fillna(first["follows"])
    return rows.assign(key=first["key"], follows=follows)[~again]


def _marks(rows: pd.DataFrame) -> pd.Series:
    """A number for each distinct box, and for each distinct shape that has no box."""
    shapes = shapely.from_wkt(
        rows["shape"].where(rows["x0"].isna()).to_numpy(object, na_value=None)
    )
    # By its bounds, since QGIS and shapely write one shape differently.
    keys = [*(rows[name] for name in _WINDOW), *shapely.bounds(shapes).round(8).T]
    return rows.groupby(keys, dropna=False).ngroup()

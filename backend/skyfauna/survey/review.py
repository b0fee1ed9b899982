"""The log of what people said. It only grows, and every status and tick is a view of it.

A verdict is keyed by its image's content and a pixel box or a drawn shape. The last one holds.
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
from skyfauna.survey.fitting import as_text, fitting, shapes_of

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

END = ["image", "image_hash", *BOX]
_WINDOW = ["image_hash", *BOX]
_SAID = ["verdict", "label", *_WINDOW, "shape", *(f"other_{name}" for name in _WINDOW), "draw"]


def now() -> pd.Timestamp:
    return pd.Timestamp.now(UTC).tz_localize(None).ceil("ms")


@dataclass(frozen=True, eq=False)
class Review:
    rows: pd.DataFrame = field(default_factory=lambda: conform(pd.DataFrame(), REVIEWS))
    """In the order in which they take effect."""

    def __len__(self) -> int:
        return len(self.rows)

    def joined(self, rows: pd.DataFrame) -> "Review":
        """With rows from anywhere, each once. Labels come before anything that was said of them."""
        if rows.empty:
            return self
        rows = conform(pd.concat([self.rows, conform(rows, REVIEWS)], ignore_index=True), REVIEWS)
        rows = rows.drop_duplicates(["time", *_SAID])
        order = np.lexsort([rows["time"], rows["origin"] != FROM_LABELS])
        return Review(rows.iloc[order].reset_index(drop=True))

    def then(self, rows: pd.DataFrame, time: pd.Timestamp) -> "Review":
        """With verdicts that follow all of its own, even if another's clock was ahead."""
        last = max(self.rows["time"].dropna(), default=pd.Timestamp(0))
        time = max(time, last + pd.Timedelta(1, "ms"))
        return self.joined(pd.DataFrame(rows).reindex(columns=list(REVIEWS)).assign(time=time))

    def news_among(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Those of the rows that it has never held, at any time."""
        both = pd.concat([self.rows, conform(rows, REVIEWS)])
        return rows[~both.duplicated(_SAID).to_numpy()[len(self) :]]

    def rekeyed(self, key_now: Callable[[str, str], str]) -> "Review":
        """`key_now` is given each image's location and key."""
        rows = self.rows.copy()
        for end in ("", "other_"):
            pairs = zip(rows[f"{end}image"].fillna(""), rows[f"{end}image_hash"], strict=True)
            keys = [key_now(image, key) if pd.notna(key) else None for image, key in pairs]
            rows[f"{end}image_hash"] = pd.Series(keys, rows.index, "str")
        return Review(rows)

    @cached_property
    def standing(self) -> pd.DataFrame:
        """The last verdict on each box or shape, with its `status`, and if a person `drew` it."""
        rows = self.rows[
            self.rows["verdict"].isin(STATUS_OF) & self.rows["other_image_hash"].isna()
        ]
        mark = _marks(rows)
        rows = rows.assign(
            status=rows["verdict"].map(STATUS_OF).astype("str"),
            drew=rows["verdict"].groupby(mark).transform("first") == ADD,
        )
        return rows[~mark.duplicated(keep="last")]

    def on(self, detections: GeoDataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """For each keyed detection its verdict, if any; and the verdicts that fit none."""
        verdicts = self.standing
        fits = fitting(detections, verdicts)
        # Taking back a box that was drawn says nothing of the detector's box beneath it.
        erased = (verdicts["drew"] & (verdicts["verdict"] == UNDO))[fits["verdict"]].to_numpy()
        fits = fits[~(erased & detections["score"].notna().to_numpy()[fits["row"]])]
        last = fits.groupby("row")["verdict"].max().reindex(range(len(detections)), fill_value=-1)
        return verdicts.reindex(last).set_axis(detections.index), verdicts.drop(fits["verdict"])

    def pairs(self, detections: GeoDataFrame) -> pd.DataFrame:
        """`a` and `b`, which are rows of the keyed detections, with the pair's last `status`."""
        rows = self.rows[self.rows["other_image_hash"].notna()].reset_index(drop=True)
        ends = np.full((len(rows), 2), -1)
        for end, prefix in enumerate(("", "other_") if len(rows) else ()):
            points = shapely.get_point(shapes_of(rows, detections).to_numpy(), -end)
            own = rows[[prefix + name for name in END]].set_axis(END, axis=1)
            own = own.assign(shape=as_text(GeoSeries(points, crs=detections.crs)), status=None)
            fits = fitting(detections, own)
            ends[fits["verdict"], end] = fits["row"]
        pairs = pd.DataFrame(np.sort(ends, 1), columns=["a", "b"])
        pairs = pairs.assign(status=rows["verdict"].map(STATUS_OF_PAIR).astype("str"))
        pairs = pairs.drop_duplicates(["a", "b"], keep="last")
        judged = pairs["status"].isin([schema.ACCEPTED, schema.REJECTED])
        return pairs[(pairs["a"] >= 0) & (pairs["a"] != pairs["b"]) & judged]

    def of_links(self, detections: GeoDataFrame, links: pd.DataFrame) -> pd.DataFrame:
        """For each link, its `a`, `b` and `status`. `a` is -1 if one of its ends is gone."""
        ends = [pd.Index(detections["id"]).get_indexer(links[end]) for end in ("from_id", "to_id")]
        rows = pd.DataFrame(np.sort(np.column_stack(ends), 1), columns=["a", "b"])
        rows = rows.merge(self.pairs(detections), "left").set_axis(links.index)
        return rows.fillna({"status": schema.UNREVIEWED})

    def complete(self, windows: pd.DataFrame) -> Array:
        """A tick with a box is on that window of a raster, and one without on the whole image."""
        ticks = self.rows[self.rows["verdict"].isin([COMPLETE, INCOMPLETE])]
        if ticks.empty:
            return np.zeros(len(windows), bool)
        ticks = ticks[_WINDOW].assign(row=ticks.index).drop_duplicates(_WINDOW, keep="last")
        own = windows[_WINDOW].merge(ticks, "left")["row"]
        whole = windows[["image_hash"]].merge(ticks[ticks["x0"].isna()], "left")["row"]
        last = np.fmax(own, whole).fillna(-1).astype(int)
        return (self.rows["verdict"].reindex(last) == COMPLETE).to_numpy()

    @property
    def audited(self) -> pd.DataFrame:
        """The images and windows of every audit that was ever drawn."""
        return self.rows[self.rows["verdict"] == AUDIT]

    @property
    def draw(self) -> pd.DataFrame:
        """Those of the latest audit, in the order in which they were drawn."""
        rows = self.audited
        return rows[(rows["draw"] == rows["draw"].max()).fillna(False)].drop_duplicates(_WINDOW)

    def with_draw(self, drawn: GeoDataFrame, out_of: int) -> "Review":
        """A new draw takes the place of any earlier one. The same draw again changes nothing."""
        rows = pd.DataFrame(drawn[[*END, "inclusion"]]).assign(
            verdict=AUDIT,
            out_of=out_of,
            shape=as_text(drawn.geometry),
            draw=1 + max(self.audited["draw"].dropna(), default=0),
        )
        chosen = [*_WINDOW, "inclusion", "out_of"]
        same = self.draw[chosen].to_numpy().tolist() == rows[chosen].to_numpy().tolist()
        return self if same else self.then(rows, now())


def _marks(rows: pd.DataFrame) -> pd.Series:
    """A number for each distinct box, and for each distinct shape that has no box."""
    shapes = shapely.from_wkt(
        rows["shape"].where(rows["x0"].isna()).to_numpy(object, na_value=None)
    )
    # By its bounds, since QGIS and shapely write one shape differently.
    keys = [*(rows[name] for name in _WINDOW), *shapely.bounds(shapes).round(8).T]
    return rows.groupby(keys, dropna=False).ngroup()

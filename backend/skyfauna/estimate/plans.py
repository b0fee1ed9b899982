"""A sequential check as the review stores it: its plan, and the windows that it has drawn."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate.regression import Drawn
from skyfauna.estimate.sample import unit_of
from skyfauna.geometry import Array
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.review import COMPLETE, PLAN, WINDOW
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import shapes_of

KEY = ["image_hash", *BOX]


@dataclass(frozen=True)
class Plan:
    """A check's settings. A new model or new images start a new round, with a new `frame`."""

    precision: float
    label: list[str] = field(default_factory=list)
    separate: bool = False
    reviewers: list[str] = field(default_factory=list)
    study: list[dict[str, Any]] | None = None
    ground: list[dict[str, Any]] | None = None
    """The study area when the round began. Only windows that touch it are drawn."""
    seed: int = 0
    round: int = 1
    window_px: list[int] = field(default_factory=list)
    focus: list[str] = field(default_factory=list)
    """The labels whose boxes raise a window's inclusion probability."""
    frame: str = ""
    """A digest of every window that may be drawn, and of their order."""
    first: dict[str, int] = field(default_factory=dict)
    """For each stratum, named `occasion/kind`, the windows needed before there is an interval."""
    model: str | None = None
    threshold: float | None = None
    extent: list[int] = field(default_factory=list)

    def detail(self) -> str:
        return json.dumps(asdict(self))


def extent_of(survey: Survey) -> list[int]:
    """The numbers of processed and unvisited images. If they change, the sample is outdated."""
    return [len(survey.images(schema.PROCESSED)), survey.unvisited]


def details_of(rows: pd.DataFrame, source: str) -> list[dict[str, Any]]:
    try:
        return [dict(json.loads(text)) for text in rows["detail"].fillna("{}")]
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{source}, layer reviews: a row's detail is damaged.") from error


@dataclass(frozen=True)
class Round:
    plan: Plan
    """The round's latest plan."""
    start: int
    """How many rows of the review came before it."""


def rounds_of(survey: Survey) -> list[Round]:
    """The check's rounds, the latest first."""
    log = survey.review.rows
    rounds: dict[str, Round] = {}
    rows = log[log["verdict"] == PLAN]
    for place, values in zip(rows.index, details_of(rows, survey.name), strict=True):
        try:
            plan = Plan(**values)
        except TypeError as error:
            raise UserError(f"{survey.name}, layer reviews: a check's plan is damaged.") from error
        earlier = rounds.pop(plan.frame, None)
        rounds[plan.frame] = Round(plan, earlier.start if earlier else place)
    return [*reversed(rounds.values())]


def windows_of(survey: Survey, plan: Plan) -> GeoDataFrame:
    """The round's windows, in the order drawn. One given to two people appears twice.

    A window with no `stratum` was checked before the round began, and has a weight of 1.
    """
    rows = survey.review.rows.query("verdict == @WINDOW", local_dict={"WINDOW": WINDOW})
    columns = ["frame", "stratum", "size", "cutoff"]
    details = pd.DataFrame(details_of(rows, survey.name), rows.index, columns)
    rows = rows[["image", *KEY, "shape", "reviewer"]].join(details)
    rows = rows[rows["frame"] == plan.frame].drop_duplicates([*KEY, "reviewer"])
    images = {key: image for image, key in survey.keys.items()}
    rows = rows.assign(image=rows["image_hash"].map(images).fillna(rows["image"]))
    rows = rows.astype({"size": float, "cutoff": float}).fillna({"cutoff": np.inf, "stratum": ""})
    return GeoDataFrame(rows, geometry=shapes_of(rows, survey.coverage)).reset_index(drop=True)


def ticked(survey: Survey, windows: GeoDataFrame) -> Array:
    return (
        survey.review.complete(windows) | windows["image"].isin(survey.complete_images).to_numpy()
    )


def repeated(rows: GeoDataFrame) -> Array:
    """Unreviewed boxes that lie exactly on another. A verdict cannot tell the two apart."""
    waiting = (rows["status"] == schema.UNREVIEWED).to_numpy()
    order = np.argsort(waiting, kind="stable")
    again = rows[["image", *BOX]].iloc[order].duplicated().to_numpy()[order.argsort()]
    return np.asarray(again & waiting & rows["x0"].notna().to_numpy())


def unjudged(survey: Survey, windows: GeoDataFrame) -> Array:
    """Whether each window holds an unreviewed box. Weak boxes are not shown, and do not count."""
    rows = survey.detections
    shown = ~(rows["score"] < (survey.threshold or 0))
    shown |= rows["id"].isin(() if survey.conflicts is None else survey.conflicts["id"])
    rows = rows[(rows["status"] == schema.UNREVIEWED) & shown & ~repeated(rows)]
    return np.isin(windows.index, unit_of(rows, windows, borders=False))


def sample_of(
    strata: Array, sizes: Array, cutoffs: Array, finished: Array, first: dict[str, int]
) -> tuple[Array, Drawn] | None:
    """The windows that form a random sample: per stratum, those before the first unfinished one.

    Returns None until each stratum has the minimum in `first`.
    """
    parts = [np.flatnonzero((strata == "") & finished)]
    chances = [np.ones(len(parts[0]))]
    for name, least in first.items():
        own = np.flatnonzero(strata == name)
        own = own[np.argsort(cutoffs[own], kind="stable")]
        own = own[: np.append(finished[own], False).argmin()]
        if len(own) < least:
            return None
        parts.append(own)
        chances.append(np.minimum(sizes[own] * cutoffs[own[-1]], 1))
    rows, stratum = np.concatenate(parts), np.repeat(range(len(parts)), [*map(len, parts)])
    size = np.where(stratum == 0, 1, sizes[rows])
    return (rows, Drawn(np.concatenate(chances), size, stratum)) if len(rows) else None


def effort_of(survey: Survey) -> dict[str, Any] | None:
    """The work that the checks took. Every key press and click is an action."""
    log = survey.review.rows
    ticks = log[(log["verdict"] == COMPLETE) & log["detail"].notna()]
    spent = pd.DataFrame(details_of(ticks, survey.name), ticks.index, ["actions", "seconds"])
    if (ticks := ticks[spent["actions"].notna()].drop_duplicates(KEY)).empty:
        return None
    coverage = survey.coverage
    whole = coverage[coverage["state"] == schema.PROCESSED]
    pixels = [((one["x1"] - one["x0"]) * (one["y1"] - one["y0"])).sum() for one in (ticks, whole)]
    return {
        "windows": len(ticks),
        "actions": int(spent["actions"].sum()),
        "share_seen": round(min(float(pixels[0] / pixels[1]), 1.0), 6),
        "minutes": round(float(spent["seconds"].sum()) / 60, 1),
    }

"""Resolve verdicts that were given in separate copies of a survey, or mark them as conflicts."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.geometry import Array, centres
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.history import History
from skyfauna.survey.verdict_matches import shapes_of
from skyfauna.text import folded

CONFLICT = "conflict"
"""A placeholder verdict for an animal or pair that awaits a decision. It is never logged."""
DECIDES = '{"decides": true}'

_NEAR_PX = 4.0  # how far apart two people may click on one very small animal. A guess
_METRES_PER_DEGREE = 111_000  # of latitude, rounded


def settled(rows: pd.DataFrame, unmarked: pd.DataFrame | None = None) -> pd.DataFrame:
    """One verdict per `subject`. If reviewers differ it is CONFLICT, with what each `said`.

    `rows` are the verdicts that were not overruled, with their `status`. `unmarked` has the
    `subject` and `reviewer` for each added animal that another person's finished window lacks.
    """
    absent = unmarked if unmarked is not None else rows[:0]
    rows = rows.assign(said=pd.Series(index=rows.index, dtype="str"))
    shared = rows["subject"].duplicated(keep=False) | rows["subject"].isin(absent["subject"])
    if not shared.any():
        return rows
    rivals = rows[shared].assign(decides=lambda own: _decides(own["detail"]))
    # A decision on a conflict outranks other verdicts, and any verdict outranks a plain undo.
    rank = 2 * rivals["decides"] + ((rivals["verdict"] != "undo") | rivals["objects"])
    rivals = rivals[rank == rank.groupby(rivals["subject"]).transform("max")]
    subject, status = rivals["subject"], rivals["status"].mask(rivals["objects"], schema.REJECTED)
    labels = rivals["label"].where(~rivals["verdict"].isin(["reject", "undo"]))
    views = pd.DataFrame(
        {
            "status": status.where(status != schema.UNREVIEWED),
            "label": labels.map(folded, na_action="ignore"),
        }
    )
    differ = views.groupby(subject).transform("nunique") > 1
    absent = absent[
        absent["subject"].isin(subject[~rivals["decides"] & (status == schema.ACCEPTED)])
    ]
    disputed = differ.any(axis=1) | subject.isin(absent["subject"])
    words = pd.concat(
        [
            _in_words(rivals.assign(label=labels)[disputed]).set_axis(subject[disputed]),
            (absent["reviewer"] + ": finished the window without it").set_axis(absent["subject"]),
        ]
    )
    said = words.groupby(level=0).agg(lambda own: "; ".join(sorted(set(own))))
    rivals = rivals.assign(
        silent=views["status"].isna(),
        verdict=rivals["verdict"].mask(disputed, CONFLICT),
        status=rivals["status"].mask(disputed, schema.UNREVIEWED),
        label=labels.fillna(rivals["label"].mask(disputed)),
        said=subject.map(said).astype("str"),
        two_labels=differ["label"],
    )
    # Sorted by content, so that the result depends on neither clocks nor the order of a merge.
    first = rivals.sort_values(["silent", "label", *BOX, "shape", "verdict"])
    return pd.concat([rows[~shared], first.drop_duplicates("subject")]).sort_index()


def _decides(details: pd.Series) -> pd.Series:
    return details.str.contains(r'"decides"\s*:\s*true', na=False)


def _in_words(rows: pd.DataFrame) -> pd.Series:
    past = {"accept": "accepted", "reject": "rejected", "add": "added", "undo": "removed"}
    verb = rows["verdict"].replace(past | {"relabel": "accepted", "rename": "labelled"})
    return rows["reviewer"] + ": " + verb + (" as " + rows["label"]).fillna("")


def twins(drawn: pd.DataFrame, detections: GeoDataFrame, history: History) -> pd.Series:
    """Map each drawn `mark` to the first mark that any copy put on the same animal.

    The nearest marks are paired first. Two marks from one copy are always two animals.
    """
    drawn = drawn.sort_values(["image_hash", *BOX, "shape"]).drop_duplicates("mark")
    boxes, places = drawn[BOX].to_numpy(float), shapes_of(drawn, detections).bounds.to_numpy()
    found, unboxed = [], np.isnan(boxes[:, 0])
    spaces = (boxes, _NEAR_PX), (places, _reach_of_a_point(detections))
    for own in drawn.groupby("image_hash").indices.values():
        for bounds, least in spaces if len(own) > 1 else ():
            if bounds is boxes or unboxed[own].any():
                a, b, off = _near(bounds[own], least)
                wanted = (bounds is boxes) | unboxed[own[a]] | unboxed[own[b]]
                found.append(np.column_stack([off, own[a], own[b]])[wanted])
    pairs = np.unique(np.vstack([np.empty((0, 3)), *found]), axis=0)[:, 1:].astype(int)
    born, last, erased = (
        drawn["born"].to_numpy(),
        drawn.index.to_numpy(),
        drawn["erased"].to_numpy(),
    )
    a, b = pairs.T
    # Erasing a mark applies to another person's mark only if that one was visible at the time.
    fair = history.apart(born[a], born[b])
    for one, other in ((a, b), (b, a)):
        fair &= ~erased[one] | history.saw(last[one], born[other])
    animal = {one: [one] for one in range(len(drawn))}
    for one, other in pairs[fair].tolist():
        ours, theirs = animal[one], animal[other]
        across = np.repeat(born[ours], len(theirs)), np.tile(born[theirs], len(ours))
        if len(ours) + len(theirs) == 2 or (ours is not theirs and history.apart(*across).all()):
            animal |= dict.fromkeys(ours + theirs, ours + theirs)
    marks = drawn["mark"].to_numpy()
    return pd.Series(marks[[min(own) for own in animal.values()]], marks)


def _near(bounds: Array, least: float) -> tuple[Array, Array, Array]:
    """Pairs whose centres are within half a body length, and their distance as a share of that."""
    reach = np.fmax((bounds[:, 2:] - bounds[:, :2]).max(1) / 2, least)
    middles = centres(bounds)
    points = np.where(np.isnan(middles[:, 0]), None, shapely.points(middles))
    a, b = np.sort(shapely.STRtree(points).query(points, "dwithin", reach), 0)
    a, b = a[a < b], b[a < b]
    return a, b, np.hypot(*(middles[a] - middles[b]).T) / np.maximum(reach[a], reach[b])


def _reach_of_a_point(detections: GeoDataFrame) -> float:
    """The radius within which two points are one animal, in the layer's units.

    It is half the median body length, or a few pixels if the layer is not georeferenced.
    """
    crs, lengths = detections.crs, detections["length_m"].dropna()
    if not (crs and crs.geodetic_crs):
        return _NEAR_PX
    unit_m = _METRES_PER_DEGREE if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    return float(lengths.median() / 2 / unit_m) if len(lengths) else 1e-12


def inside(animals: pd.DataFrame, ticks: pd.DataFrame, detections: GeoDataFrame) -> pd.DataFrame:
    """Index pairs of an `animal` and a `tick` whose window holds the animal's centre."""
    middles, windows = centres(animals[BOX].to_numpy(float)), ticks[BOX].to_numpy(float)
    unboxed, of_image = np.isnan(middles[:, 0]), animals.groupby("image_hash").indices
    places = shapely.centroid(
        shapes_of(animals[unboxed], detections).reindex(animals.index).array.to_numpy()
    )
    outlines, found = shapes_of(ticks, detections).to_numpy(), [np.empty((0, 2), int)]
    for key, own in ticks.groupby("image_hash").indices.items():
        here = of_image.get(key, np.empty(0, int))
        for tick in own:
            box, drawn = windows[tick], unboxed[here]
            held = ((middles[here] >= box[:2]) & (middles[here] < box[2:])).all(1)
            held[drawn] = shapely.contains(outlines[tick], places[here[drawn]])
            within = here[held | np.isnan(box[0])]
            found.append(np.column_stack([within, np.full(len(within), tick)]))
    animal, tick = np.vstack(found).T
    return pd.DataFrame({"animal": animals.index[animal], "tick": ticks.index[tick]})


def unmarked(
    rows: pd.DataFrame, ticks: pd.DataFrame, detections: GeoDataFrame, history: History
) -> pd.DataFrame:
    """Each added animal's `subject`, with each `reviewer` who finished its window without it."""
    seen = rows[rows["status"] == schema.ACCEPTED]
    added = seen[seen["drew"]].sort_values([*BOX, "shape"]).drop_duplicates("subject")
    pairs = inside(added, ticks, detections)
    pairs = pairs.assign(subject=added["subject"][pairs["animal"]].to_numpy())
    pairs = pairs.merge(seen[["subject", "born"]].reset_index(names="row"))
    aware = ~history.apart(pairs["tick"], pairs["row"]) | history.saw(pairs["tick"], pairs["born"])
    aware = pd.Series(aware).groupby([pairs["subject"], pairs["tick"]]).transform("any")
    pairs = pairs[~aware.to_numpy(bool)]
    return pairs.assign(reviewer=ticks["reviewer"][pairs["tick"]].array)

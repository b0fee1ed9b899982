"""A survey as it stands after its review, for reports and exports."""

import hashlib

from geopandas import GeoDataFrame

from skyfauna.api.linking import linked
from skyfauna.events import Reporter
from skyfauna.files import Location
from skyfauna.layers import schema
from skyfauna.layers.pairs import DIFFERENT, SAME, of_verdict, pairs_judged
from skyfauna.layers.reading import Layers, read_detections
from skyfauna.layers.reviews import with_reviews
from skyfauna.layers.verdicts import hashed
from skyfauna.settings import LinkSettings


def finished(source: Location, reporter: Reporter) -> Layers:
    """Linked again, in memory, if verdicts were given since it was linked."""
    layers = with_reviews(read_detections(source))
    rows = layers.frames["detections"]
    if "individual" not in rows or not _stale(layers):
        return layers
    before = layers.record.get("link", {})
    if before.get("unireid"):
        reporter.warning("It was reviewed since linking, and is linked again without UniReID.")
    settings = LinkSettings(speed=before.get("speed"), appearance=before.get("appearance", True))
    return linked(layers, settings, "auto", reporter)


def digest_of(layers: Layers) -> str:
    """It changes with anything that a total rests on, so that an old estimate is noticed."""
    fields = ["id", "label", "status", "individual", "state", "complete", "inclusion", *schema.BOX]
    frames = (layers.frames.get(name) for name in ("detections", "coverage", "audit"))
    tables = (frame.filter(fields).to_csv(index=False) for frame in frames if frame is not None)
    return hashlib.sha256("".join(tables).encode()).hexdigest()


def _stale(layers: Layers) -> bool:
    rows, animals = layers.frames["detections"], layers.frames.get("individuals")
    if animals is None or (rows["individual"].isna() != (rows["status"] == schema.REJECTED)).any():
        return True
    rows = rows[["individual", "label", "status"]]
    accepted = rows[rows["status"] == schema.ACCEPTED].merge(animals[["individual", "counted"]])
    labels = rows.merge(animals[["individual", "label"]])["individual"]
    agreeing = accepted.merge(animals[["individual", "label"]])
    pairs = pairs_judged(hashed(layers), layers.frames["reviews"])
    who = rows["individual"].fillna(-1).to_numpy(int)
    same, different = (who[of_verdict(pairs, verdict)] for verdict in (SAME, DIFFERENT))
    return bool(
        not accepted["counted"].all()
        or not accepted["individual"].isin(agreeing["individual"]).all()
        or labels.nunique() < len(animals)
        or (same[:, 0] != same[:, 1]).any()
        or (different[:, 0] == different[:, 1]).any()
    )


def animals_of(layers: Layers) -> GeoDataFrame:
    """A detection for each animal that counts: its best, where sightings are linked."""
    rows = layers.frames["detections"]
    rows = rows[rows["status"] != schema.REJECTED]
    if "individuals" not in layers.frames:
        return rows
    animals = layers.frames["individuals"]
    animals = animals[animals["counted"].astype(bool)][
        ["individual", "sightings", "confidence", "occasion"]
    ]
    merit = rows["score"].fillna(1) + (rows["status"] == schema.ACCEPTED)
    best = rows.loc[merit.sort_values(ascending=False, kind="stable").index]
    best = best.drop(columns=animals.columns[1:], errors="ignore").drop_duplicates("individual")
    return best.merge(animals).sort_values("individual")

"""The survey command: the whole chain in one step."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from skyfauna.api.inputs import tiles_joined
from skyfauna.api.linking import count_of, linked
from skyfauna.api.looking import looked_at, looking
from skyfauna.api.results import Result, save
from skyfauna.api.searching import check_together, searched
from skyfauna.detect.suggesting import review_order
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.footprints.extent import extent_of
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.reviews import reviews_at, with_reviews
from skyfauna.layers.writing import check_layers_output
from skyfauna.settings import DetectSettings, FootprintSettings, LinkSettings, SearchSettings


def survey(
    inputs: Sequence[Location],
    output: Location,
    detection: DetectSettings,
    searching: SearchSettings = SearchSettings(),
    linking: LinkSettings = LinkSettings(),
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Place, search, detect and link. The folder `output` gets survey.gpkg, with every layer."""
    geopackage = Path(output, "survey.gpkg")
    check_layers_output(geopackage, [*inputs, placement.log, detection.area, searching.prior])
    check_together(detection, searching)
    with looking(tiles_joined(inputs, reporter), detection, placement, reporter) as run:
        layers, weak = searched(run, searching), run.weak()
    if "footprints" in layers.frames:
        layers.frames["gaps"] = extent_of(layers.frames["footprints"]).gaps
    strong = layers.frames["detections"]
    weak = weak[weak.geometry.notna()].reset_index(drop=True)
    weak["id"] = len(strong) + 1 + weak.index
    layers.frames["detections"] = pd.concat([strong, weak], ignore_index=True)
    layers = with_reviews(layers, reviews_at(geopackage), put_back=True)
    layers = _confirmed(linked(layers, linking, detection.device, reporter), weak["id"])
    (looked, of_looking), (counted, of_counting) = looked_at(layers), count_of(layers)
    figures = of_looking | of_counting
    layers.record |= {"partial": figures["partial"]}
    return Result(looked + counted, figures, geopackage, save(layers, geopackage))


def _confirmed(layers: Layers, weak_ids: pd.Series) -> Layers:
    """Without the weak boxes that neither other photos nor a person bore out."""
    rows, animals, links, coverage = (
        layers.frames[name] for name in ("detections", "individuals", "links", "coverage")
    )
    weak, counted = rows["id"].isin(weak_ids), animals["individual"][animals["counted"]]
    rows = rows[~weak | rows["individual"].isin(counted) | (rows["status"] != schema.UNREVIEWED)]
    added = coverage["image"].map(rows["image"][weak].value_counts()).fillna(0).astype(int)
    sightings = rows["individual"].value_counts()
    animals = animals[animals["individual"].isin(sightings.index)]
    frames = {
        "detections": rows.assign(review_order=review_order(rows)),
        "individuals": animals.assign(sightings=animals["individual"].map(sightings)),
        "links": links[links["from_id"].isin(rows["id"]) & links["to_id"].isin(rows["id"])],
        "coverage": coverage.assign(found=coverage["found"] + added),
    }
    return Layers(layers.frames | frames, layers.record)

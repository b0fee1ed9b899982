"""Replay a search on a table of known counts, with no imagery."""

import pandas as pd

from skyfauna.events import Findings, counted
from skyfauna.files import Location
from skyfauna.layers.counts import read_counts
from skyfauna.layers.overlap import most_apart, own_shares
from skyfauna.search import order
from skyfauna.search.layer import search_layers, with_visits
from skyfauna.search.prior import prior_of
from skyfauna.settings import SearchSettings
from skyfauna.survey.survey import Survey


def replayed(source: Location, column: str, settings: SearchSettings) -> tuple[Survey, Findings]:
    counts = read_counts(source, column)
    counts.check_distinct()
    animals = counts.animals("count", whole=True)
    known = pd.array(animals, "Int64").to_numpy(object, na_value=None)
    places = order.Places(counts.centres_m(), prior_of(counts.rows.geometry, settings))
    done = order.search(places, lambda units: known[units].tolist(), settings)
    rows = counts.rows.index.to_numpy()
    units = with_visits(counts.rows, rows, done)
    usable = (units["found"].notna() | units["visit"].isna()).to_numpy()
    if (own := own_shares(units.geometry, counts.occasions(), usable)) is not None:
        shares, found = units["found"] * own, units["found"].fillna(0).to_numpy(float)
        least = most_apart(units.geometry, counts.occasions(), found)
        units = units.assign(
            counted=shares,
            own_animals=least if least.sum() > shares.sum() else shares,
            own_area_m2=counts.areas_m2() * own,
        )
    survey = Survey(units=units, main="units", **search_layers(units, rows, done))
    return survey.noting(search=settings.record() | {"replay": column}), _findings(units)


def _findings(units: pd.DataFrame) -> Findings:
    visited, processed, found = units["visit"].count(), units["found"].count(), units["found"].sum()
    figures = {
        "detections": int(found),
        "images": len(units),
        "processed": int(processed),
        "failed": int(visited - processed),
        "unvisited": len(units) - int(visited),
        "partial": bool(processed < len(units)),
        "replay": True,
    }
    return [
        f"{counted(found, 'animal')} in {processed:,} of {counted(len(units), 'row')}."
    ], figures

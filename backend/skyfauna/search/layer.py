"""A search's output layers: the visits, the route, the discovery curve and what remains."""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.geometry import Array
from skyfauna.layers.schema import SEARCH
from skyfauna.search.order import Search
from skyfauna.search.sts import NEIGHBOUR

_CURVE_POINTS = 500  # rows of the discovery curve, at most. A guess at enough for a smooth plot


def with_visits(units: GeoDataFrame, rows: Array, search: Search) -> GeoDataFrame:
    """The units with `visit`, `found`, `phase` and `inclusion`. `rows` index those searched."""
    visits = {
        "visit": 1 + np.arange(len(search.units)),
        "found": search.found,
        "phase": search.phases,
    }
    order = (
        pd.DataFrame(visits, rows[search.units]).reindex(rows).assign(inclusion=search.inclusion)
    )
    taken = [
        name for name in units if name.lower() in (*SEARCH, "counted", "own_animals", "own_area_m2")
    ]
    if set(SEARCH) <= set(taken):
        units = units.drop(columns=taken)  # left by an earlier search
    return (
        units.rename(columns={name: f"{name}_given" for name in taken}).join(order).astype(SEARCH)
    )


def search_layers(searched: GeoDataFrame, rows: Array, search: Search) -> dict[str, pd.DataFrame]:
    middles = shapely.centroid(searched.geometry.loc[rows].to_numpy())
    ends, left = middles[search.units], np.setdiff1d(np.arange(len(rows)), search.units)
    steps = searched.loc[rows[search.units[1:]], ["visit", "found", "phase"]]
    lines = shapely.shortest_line(ends[:-1], ends[1:])
    # Only steps from a hit to its neighbour are drawn. Other steps would criss-cross the map.
    route = GeoDataFrame(steps, geometry=lines, crs=searched.crs)[steps["phase"] == NEIGHBOUR]
    remaining = {"expected": search.expected[left].round(4)}
    return {
        "route": route,
        "remaining": GeoDataFrame(remaining, geometry=middles[left], crs=searched.crs),
        "discovery": discovery(search),
    }


def discovery(search: Search) -> pd.DataFrame:
    """Cumulative animals found at each visit, beside the number expected in a random order."""
    found, units = np.nan_to_num(search.found), len(search.inclusion)
    total = (found / search.inclusion[search.units]).sum()
    visits = np.unique(np.linspace(1, len(found), _CURVE_POINTS).round().astype(int))
    return pd.DataFrame({
        "visit": visits,
        "share_visited": visits / units,
        "found": found.cumsum()[visits - 1].astype(int),
        "at_random": (total * visits / units).round(2),
    })  # fmt: skip

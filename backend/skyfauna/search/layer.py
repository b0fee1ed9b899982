"""A search as layers: each footprint's place in the order, and the route between them."""

from collections.abc import Sequence

import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.layers.schema import SEARCH
from skyfauna.search.order import Visit


def with_visits(
    footprints: GeoDataFrame, images: Sequence[str], visits: list[Visit]
) -> GeoDataFrame:
    rows = [(number, visit.found, visit.phase) for number, visit in enumerate(visits, 1)]
    order = pd.DataFrame(rows, [images[visit.image] for visit in visits], list(SEARCH))
    return (
        footprints.drop(columns=list(SEARCH), errors="ignore").join(order, "image").astype(SEARCH)
    )


def route_layer(searched: GeoDataFrame) -> GeoDataFrame:
    """A line to each visited image from the one before it."""
    visited = searched.dropna(subset="visit").sort_values("visit")
    ends = shapely.centroid(visited.geometry.to_numpy())
    lines = shapely.shortest_line(ends[:-1], ends[1:])
    return GeoDataFrame(visited[list(SEARCH)].iloc[1:], geometry=lines, crs=searched.crs)

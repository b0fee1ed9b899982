"""What every command returns, and the last step of those that write layers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.reviews import reviews_at, with_reviews
from skyfauna.layers.writing import write_layers


@dataclass(frozen=True)
class Result:
    summary: list[str]
    """Sentences for a person."""
    figures: dict[str, Any] = field(default_factory=dict)
    """The same for a program."""
    output: Path | None = None
    layers: list[str] = field(default_factory=list)
    """The output's layers that are worth putting on a map, the topmost first."""


def save(layers: Layers, output: Path, put_back: bool = False) -> list[str]:
    """Write the layers, with the verdicts of the file they replace. Returns `Result.layers`."""
    earlier = reviews_at(output)
    if len(earlier) or "detections" in layers.frames:
        layers = with_reviews(layers, earlier, put_back)
    write_layers(layers, output)
    main = next(iter(layers.frames))
    return [
        name
        for name in schema.GEOMETRY_TYPES
        if isinstance(frame := layers.frames.get(name), GeoDataFrame)
        and (len(frame) or name == main)
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def by_label(rows: pd.DataFrame, noun: str) -> str:
    counts = ", ".join(
        f"{label}: {count:,}" for label, count in rows["label"].value_counts().items()
    )
    return counted(len(rows), noun) + (f" ({counts})" if counts else "")

"""A contact sheet: each query beside its candidates."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from skyfauna.geometry import Array
from skyfauna.report.pages import page, thumbnail

_QUERIES_PER_PAGE = 300  # a guess at what a browser opens quickly
_CANDIDATES = 5  # per query: one row of the page


def write_sheets(matches: pd.DataFrame, table: Path, read: Callable[[str], Array]) -> None:
    """Write HTML pages beside the table, named after it. `likest` is a candidate's picture."""
    small = lru_cache(2000)(lambda file: thumbnail(read(file)))

    def shown(name: str, rows: pd.DataFrame) -> dict[str, Any]:
        first = rows.iloc[0]
        if pd.notna(first["problem"]):
            return {"name": name, "picture": None, "answer": first["problem"], "candidates": []}
        candidates = [
            {"name": row.individual, "score": row.score, "picture": small(row.likest)}
            for row in rows.dropna(subset="rank").head(_CANDIDATES).itertuples()
        ]
        answer = f"{first['answer']} ({first['new']:.0%} new)"
        picture = small(first["picture"])
        return {"name": name, "picture": picture, "answer": answer, "candidates": candidates}

    queries = list(matches.groupby("query", sort=False))
    starts = range(0, len(queries), _QUERIES_PER_PAGE)
    names = [f"{table.stem}{f'.{n + 1}' if n else ''}.html" for n in range(len(starts))]
    for name, start in zip(names, starts, strict=True):
        own = [shown(*one) for one in queries[start : start + _QUERIES_PER_PAGE]]
        text = page("sheet.html", title="Matches", table=table.name, pages=names, queries=own)
        table.with_name(name).write_text(text, encoding="utf-8")

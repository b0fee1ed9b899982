"""A detector's results, kept by what it was shown.

The key is the tile's own pixels with the model and species, so a moved file still hits, an edited
one misses, and no threshold is part of it. A row is committed as soon as its tile is done.
Box features are far larger than boxes and only `teach` needs them, so they are dropped first.
"""

import hashlib
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from skyfauna import __version__
from skyfauna.describing import ANSWERS
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.events import Reporter
from skyfauna.files import cache_folder
from skyfauna.geometry import Array
from skyfauna.imagery.pixels import Pixels

_WAIT_S = 30
_SET_UP = """
    PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS parts (
        key BLOB, part TEXT, used REAL, arrays BLOB, PRIMARY KEY (key, part));
    CREATE INDEX IF NOT EXISTS by_need ON parts (part DESC, used);
"""
_SIZE = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
_EVICT = (
    "DELETE FROM parts WHERE rowid = (SELECT rowid FROM parts ORDER BY part DESC, used LIMIT 1)"
)


def cache_file() -> Path:
    return cache_folder() / "results.sqlite"


def cache_bytes() -> int:
    return sum(file.stat().st_size for file in _files())


def clear_cache() -> None:
    for file in _files():
        file.unlink()


def _files() -> list[Path]:
    return [*cache_folder().glob(f"{cache_file().name}*"), *cache_folder().glob(f"{ANSWERS}/[!.]*")]


def key_of(tile: Pixels, detector: Detector) -> bytes:
    gsd = tile.gsd_m and f"{tile.gsd_m:.4g}"
    shown = tile.rgb.shape, tile.window.size, tile.thermal, gsd
    digest = hashlib.sha256(repr((__version__, detector.cache_key, shown)).encode())
    digest.update(np.ascontiguousarray(tile.rgb).data)
    return digest.digest()


class ResultCache:
    """A cache that fails turns itself off with a warning. It never stops a survey."""

    def __init__(self, limit_mb: float, reporter: Reporter, enabled: bool = True) -> None:
        self._limit_bytes, self._reporter = limit_mb * 1e6, reporter
        self._database: sqlite3.Connection | None = None
        if enabled:
            with self._guard():
                cache_file().parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(cache_file(), _WAIT_S, isolation_level=None)
                self._database.executescript(_SET_UP)

    def get(self, key: bytes, with_features: bool = False) -> Boxes | None:
        arrays = self._part(key, "boxes")
        features = self._part(key, "features") if with_features else {}
        if arrays is None or features is None:
            return None
        saturated = bool(arrays.pop("saturated"))
        return Boxes(**arrays, **features, saturated=saturated)

    def _part(self, key: bytes, part: str) -> dict[str, Array] | None:
        if self._database:
            with self._guard():
                query = "UPDATE parts SET used = ? WHERE key = ? AND part = ? RETURNING arrays"
                for (stored,) in self._database.execute(query, (time.time(), key, part)).fetchall():
                    return safetensors.numpy.load(stored)
        return None

    def put(self, key: bytes, boxes: Boxes) -> None:
        if not (database := self._database):
            return
        arrays = {name: np.array(v, order="C") for name, v in vars(boxes).items() if v is not None}
        parts = {"features": {"features": arrays.pop("features")}} if "features" in arrays else {}
        with self._guard():
            for part, content in (parts | {"boxes": arrays}).items():
                row = key, part, time.time(), safetensors.numpy.save(content)
                database.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)", row)
            while database.execute(_SIZE).fetchone()[0] > self._limit_bytes:
                if not database.execute(_EVICT).rowcount:
                    break

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, safetensors.SafetensorError) as error:
            self.close()
            self._reporter.warning(
                f"The result cache {cache_file()} is not in use ({error}), so this run cannot be "
                "resumed. `skyfauna cache --clear` resets it."
            )

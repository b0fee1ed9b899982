"""A size-limited SQLite cache of arrays. Each entry is committed at once, so runs can resume."""

import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError

from skyfauna.events import Reporter
from skyfauna.files import cache_folder

if TYPE_CHECKING:  # `skyfauna cache` starts without NumPy
    from skyfauna.geometry import Array

RESULTS, PORTRAITS, ANSWERS = "results.sqlite", "portraits.sqlite", "descriptions"
_WAIT_S = 30  # seconds to wait for another process's lock on the database. A guess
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


def cache_bytes() -> int:
    return sum(file.stat().st_size for file in _files())


def clear_cache() -> None:
    for file in _files():
        file.unlink()


def _files() -> list[Path]:
    patterns = f"{RESULTS}*", f"{PORTRAITS}*", f"{ANSWERS}/[!.]*"
    return [file for pattern in patterns for file in cache_folder().glob(pattern)]


class Store:
    """Arrays by key and part name. On any error it turns itself off with a warning.

    Over the size limit, entries are evicted by part name, last in the alphabet first, and within a
    part the least recently used first.
    """

    def __init__(
        self, name: str, limit_mb: float, reporter: Reporter, enabled: bool = True
    ) -> None:
        self._file, self._limit_bytes = cache_folder() / name, limit_mb * 1e6
        self._reporter = reporter
        self._database: sqlite3.Connection | None = None
        if enabled:
            with self._disabled_on_error():
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(self._file, _WAIT_S, isolation_level=None)
                self._database.executescript(_SET_UP)

    @property
    def in_use(self) -> bool:
        return self._database is not None

    def read(self, key: bytes, part: str) -> "dict[str, Array] | None":
        import safetensors.numpy

        if self._database:
            with self._disabled_on_error():
                query = "UPDATE parts SET used = ? WHERE key = ? AND part = ? RETURNING arrays"
                for (stored,) in self._database.execute(query, (time.time(), key, part)).fetchall():
                    return safetensors.numpy.load(stored)
        return None

    def write(self, key: bytes, part: str, arrays: "Mapping[str, Array]") -> None:
        import numpy as np
        import safetensors.numpy

        if not (database := self._database):
            return
        stored = safetensors.numpy.save({k: np.array(v, order="C") for k, v in arrays.items()})
        with self._disabled_on_error():
            row = key, part, time.time(), stored
            database.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?, ?)", row)
            while database.execute(_SIZE).fetchone()[0] > self._limit_bytes:
                if not database.execute(_EVICT).rowcount:
                    break

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    @contextmanager
    def _disabled_on_error(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, SafetensorError) as error:
            self.close()
            self._reporter.warning(
                f"The result cache {self._file} is not in use ({error}), so this run cannot be "
                "resumed. `skyfauna cache --clear` resets it."
            )

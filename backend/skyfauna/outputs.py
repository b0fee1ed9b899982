"""Atomic outputs: a file appears complete or not at all, however a run ends.

An output and its side files are written into a hidden folder beside it. Renaming that folder marks
them as whole, and they then move into place, the output itself last. If a run dies while they move,
there is no output until the next run on that name, which finishes the move first.
"""

import hashlib
import os
import secrets
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from skyfauna.errors import UserError
from skyfauna.files import Location

_WHOLE = ".whole"  # the suffix of a scratch folder whose files are complete
_WAIT_S = 2  # how long a virus scanner or a map being drawn may hold a file. A guess


@contextmanager
def claimed(output: Location) -> Iterator[None]:
    """Lock the output while a command runs. The system releases the lock if the run is killed."""
    try:
        held = _lock(os.path.normcase(Path(output).resolve())).acquire(blocking=False)
    except Timeout:
        raise UserError(
            f"Another run is writing {output}. Wait for it, or choose another name."
        ) from None
    with held:
        yield


def check_output(
    output: Path, inputs: Iterable[Location | None], suffixes: tuple[str, ...] = ()
) -> None:
    """Refuse, before work starts, an output that cannot be written or would replace an input."""
    if suffixes and output.suffix.lower() not in suffixes:
        raise UserError(f"{output}: the output's name must end in {', '.join(suffixes)}.")
    if any(given and Path(given).resolve() == output.resolve() for given in inputs):
        raise UserError(f"{output} is also an input. Choose another name for the output.")
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give a file name.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UserError(f"{output} cannot be written: {folder} is not a writable folder.")
    _check_closed(output)
    _check_free(output)
    _tidy(output)


@contextmanager
def replacing(output: Path, whole_folder: bool = False) -> Iterator[Path]:
    """Yield a scratch path to write to. On success it replaces the output, with any side files."""
    check_output(output / "a" if whole_folder else output, ())
    scratch = output.with_name(_prefix(output) + secrets.token_hex(4))
    try:
        with _in_use(scratch):
            _tidy(output)
            scratch.mkdir(parents=True)
            yield scratch / output.name
            for file in (files := _files(scratch)):
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())  # a full disk may show only now
            for file in files:  # all or none: one side file may be open in a spreadsheet
                _check_free(output.parent / file.relative_to(scratch))
                _check_free(file)
            if whole_folder and output.exists():
                output.rmdir()
            if whole_folder or files == [scratch / output.name]:
                (scratch / output.name).replace(output)
            else:
                _move_in(scratch.rename(scratch.with_suffix(_WHOLE)), output)
    except (OSError, SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"{output} cannot be written: {cause}.") from error


def _digest(*words: object) -> str:
    return hashlib.sha256(repr(words).encode()).hexdigest()[:16]


def _lock(name: str) -> FileLock:
    """A lock in the temporary folder. The output's folder may not exist, or be on a network."""
    return FileLock(Path(tempfile.gettempdir(), f"skyfauna-{_digest(Path.home(), name)}.lock"))


@contextmanager
def _in_use(scratch: Path) -> Iterator[None]:
    """Lock a scratch folder, and remove it afterwards unless it is marked complete.

    Raises Timeout if a running process holds it.
    """
    with (lock := _lock(scratch.stem)).acquire(blocking=False):
        try:
            yield
        finally:
            shutil.rmtree(scratch.with_suffix(""), ignore_errors=True)
    Path(lock.lock_file).unlink(missing_ok=True)


def _prefix(output: Path) -> str:
    return f".skyfauna-{_digest(output.name)}-"


def _files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.is_file()]


def _tidy(output: Path) -> None:
    """Clean up after runs that died: move complete outputs into place, and remove the rest."""
    for scratch in output.parent.glob(f"{_prefix(output)}*"):
        with suppress(Timeout), _in_use(scratch):
            if scratch.suffix == _WHOLE:
                _move_in(scratch, output)


def _move_in(scratch: Path, output: Path) -> None:
    if (main := scratch / output.name).exists():
        output.unlink(missing_ok=True)  # beside the new side files, the old one would mislead
    for file in sorted(_files(scratch), key=lambda file: file == main):
        place = output.parent / file.relative_to(scratch)
        place.parent.mkdir(exist_ok=True)
        file.replace(place)
    shutil.rmtree(scratch)


def _check_free(file: Path) -> None:
    """Windows can neither rename nor replace a file that a program has open."""
    end = time.monotonic() + _WAIT_S
    while sys.platform == "win32" and file.is_file():
        try:
            file.rename(file)
            return
        except PermissionError:
            if time.monotonic() > end:
                raise UserError(
                    f"{file} is open in another program. Close it there, remove its layer from "
                    "QGIS, or choose another name."
                ) from None
            time.sleep(0.1)


def _check_closed(database: Path) -> None:
    """Refuse a database that is open. SQLite would replay its journal into the new file."""
    for log in filter(Path.exists, (Path(f"{database}-{kind}") for kind in ("wal", "journal"))):
        if not database.exists():
            raise UserError(
                f"{log} may hold edits to a file that was moved. Move it along, or delete it."
            )
        # A log left by a crash goes away when the last connection closes.
        with suppress(sqlite3.Error), closing(sqlite3.connect(database, 0)) as connection:
            connection.executescript("BEGIN IMMEDIATE; PRAGMA schema_version; ROLLBACK")
        if log.exists():
            raise UserError(
                f"{database} is open in another program. Remove its layers from QGIS, or choose "
                "another name."
            )

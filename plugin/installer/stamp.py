"""The record of a finished set-up. Replacing it is what switches from one backend to the next."""

from __future__ import annotations

import hashlib
import json
import sys
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

NAME = "installed.json"


def python_in(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def source_hash(root: Path) -> str:
    """A hash of the backend's source, models and pins, which shows when an upgrade is needed."""
    digest = hashlib.sha256()
    files = [root / name for name in ("constraints.txt", "pyproject.toml")]
    files += [root / "plugin" / "installer" / "pins.py"]
    for file in sorted([*files, *(root / "backend").rglob("*"), *(root / "models").rglob("*")]):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.read_bytes())
    return digest.hexdigest()


@dataclass(frozen=True)
class Stamp:
    source: str = ""
    venv: str = ""
    """The virtual environment's path, relative to the stamp's folder."""
    recipe: str = ""
    """A hash of the choices that decide the libraries' builds."""
    nvidia: bool = False
    extras: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> Stamp | None:
        try:
            values = json.loads((folder / NAME).read_bytes())
            return cls(**{one.name: values[one.name] for one in fields(cls) if one.name in values})
        except (OSError, ValueError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        (draft := folder / f"{NAME}.new").write_text(json.dumps(asdict(self)), encoding="utf-8")
        draft.replace(folder / NAME)

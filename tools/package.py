"""Build the plugin's zip, which carries the backend's source and models/ once."""

import sys
import zipfile
from pathlib import Path

from skyfauna import __version__

ROOT = Path(__file__).parents[1]
_FILES = (
    "__init__.py",
    "metadata.txt",
    "LICENSE",
    "README.md",
    "pyproject.toml",
    "constraints.txt",
)
_FOLDERS = ("plugin", "processing_algorithms", "backend", "models")


def build_zip(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"skyfauna_qgis-{__version__}.zip"
    inside = (file for name in _FOLDERS for file in sorted((ROOT / name).rglob("*")))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (*(ROOT / name for name in _FILES), *inside):
            if file.is_file() and "__pycache__" not in file.parts:
                archive.write(file, "skyfauna_qgis" / file.relative_to(ROOT))
    return path


if __name__ == "__main__":
    print(build_zip(Path(sys.argv[1])))

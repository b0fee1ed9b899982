"""Build the plugin's zip, which also holds the backend's source and models/."""

import argparse
import re
import sys
import zipfile
from pathlib import Path

from skyfauna import __version__

ROOT = Path(__file__).parents[1]
_FILES = (
    "__init__.py",
    "LICENSE",
    "README.md",
    "CONTRIBUTING.md",
    "CHANGELOG.md",
    "pyproject.toml",
    "constraints.txt",
)
_FOLDERS = ("plugin", "processing_algorithms", "backend", "models", "docs")
# The QGIS plugin repository refuses a zip without these fields. Each has a pattern to match.
_ADDRESSES = {
    "email": r"[^@\s]+@[^@\s]+",
    **dict.fromkeys(("repository", "tracker", "homepage"), r"https?://\S+"),
}


def build_zip(folder: Path, **addresses: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"skyfauna_qgis-{__version__}.zip"
    inside = (file for name in _FOLDERS for file in sorted((ROOT / name).rglob("*")))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        more = "".join(f"{name}={value}\n" for name, value in addresses.items())
        metadata = (ROOT / "metadata.txt").read_text(encoding="utf-8") + more
        archive.writestr("skyfauna_qgis/metadata.txt", metadata)
        for file in (*(ROOT / name for name in _FILES), *inside):
            if file.is_file() and "__pycache__" not in file.parts:
                archive.write(file, "skyfauna_qgis" / file.relative_to(ROOT))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run package", argument_default=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    for name in _ADDRESSES:
        parser.add_argument(f"--{name}", help="for metadata.txt")
    given = vars(parser.parse_args())
    for name, form in _ADDRESSES.items():
        if name in given and not re.fullmatch(form, given[name]):
            parser.error(f"--{name} {given[name]!r} is not an address.")
    print(build_zip(**given))
    if missing := ", ".join(f"--{name}" for name in _ADDRESSES if name not in given):
        print(
            f"QGIS installs this zip. The plugin repository also needs {missing}.", file=sys.stderr
        )


if __name__ == "__main__":
    main()

"""From the zip, in a new QGIS profile with nothing on PATH: Set up, and the sample survey.

    ./run python benchmarks/set_up.py FOLDER [--torch nvidia] [--python PREFIX] [--wheels FOLDER]

Where their servers cannot be reached, a local one stands in: --python is a Python 3.11 that can
be moved, such as conda-forge's, and --wheels holds CPU builds of torch and torchvision.
"""

import argparse
import re
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))

import servers  # noqa: E402
import without_qgis  # noqa: E402
from first_minutes import build_zip, first_minutes  # noqa: E402


def repin(path: Path, changes: dict[str, str]) -> None:
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            for old, new in (
                changes.items() if name.endswith(("pins.py", "constraints.txt")) else ()
            ):
                content = re.sub(old.encode(), new.encode(), content)
            archive.writestr(name, content)


def gigabytes(folder: Path) -> float:
    return sum(file.lstat().st_blocks * 512 for file in folder.rglob("*")) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torch", default="auto")
    parser.add_argument("--python", type=Path)
    parser.add_argument("--wheels", type=Path)
    given, pins = parser.parse_args(), without_qgis.installer(ROOT).pins
    folder, values, changes = given.folder.resolve(), {"TORCH": given.torch}, {}
    (public := folder / "public").mkdir(parents=True)
    address = f"http://127.0.0.1:{servers.files(public).port}"
    environment = {"HF_HOME": str(folder / "hub"), "SKYFAUNA_CACHE": str(folder / "results")}
    if given.python:
        files = {file.relative_to(given.python): file for file in given.python.rglob("*")}
        # As in the standalone Python, there are no manuals or headers for other libraries.
        files = {
            n: f
            for n, f in files.items()
            if n.parts[0] in ("bin", "lib") and "__pycache__" not in n.parts
        }
        changes[pins.PYTHON_SHA256[pins.LINUX]] = servers.python_archive(
            public, pins, pins.LINUX, files
        )
        environment["UV_PYTHON_INSTALL_MIRROR"] = address
    for wheel in given.wheels.glob("*.whl") if given.wheels else ():
        name, version = wheel.name.split("+")[0].split("-")
        (public / name).mkdir()
        (public / name / wheel.name).symlink_to(wheel.resolve())
        changes[rf"(?m)^{name}==.*"], values["SOURCE"] = f"{name}=={version}", address
    repin(path := build_zip(folder), changes)
    print(first_minutes(folder, path, values, linger_ms=10_000, patience_s=3600, **environment))
    sizes = re.findall(r"Downloading \S+ \(([\d.]+)([MG])iB\)", (folder / "set-up.log").read_text())
    wheels = sum(float(size) * 1024 ** (2 + (unit == "G")) for size, unit in sizes)
    print(f"Wheels over 1 MiB: {wheels / 1e9:.2f} GB")
    (own,) = folder.glob("profil*/profiles/*/skyfauna/env/_*")
    for part in (*filter(Path.is_dir, own.iterdir()), folder / "hub"):
        print(f"{part.name}: {gigabytes(part):.3f} GB on disk")


if __name__ == "__main__":
    main()

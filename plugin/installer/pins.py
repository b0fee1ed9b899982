"""The exact Python, uv and libraries that Set up installs."""

from __future__ import annotations

from pathlib import Path

WINDOWS, MACOS = "x86_64-pc-windows-msvc", "aarch64-apple-darwin"
LINUX, LINUX_ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"

# python-build-standalone, as listed in the uv below. A test compares the two.
PYTHON, PYTHON_BUILD = "3.11.18", "20261215"
PYTHON_MIRRORS = (
    "https://releases.astral.sh/github/python-build-standalone/releases/download",
    "https://github.com/astral-sh/python-build-standalone/releases/download",
)
PYTHON_SHA256 = {
    WINDOWS: "6d08094757f2f7a0dc7bd6f64bdbd4cab2210c4ba203344cd496b1d506c0379e",  # pragma: allowlist secret
    MACOS: "4532afc17efb9c01267f8ff8e691b5cbd7479e5dfa77c8987043c8d6124af2c8",  # pragma: allowlist secret
    LINUX: "5f30d27b1b62ad31d6a229d8da25a8d331fecde5ee64f8aef0ed53be0dadd0a3",  # pragma: allowlist secret
    LINUX_ARM: "d7724ebe89a9e37ebd1e973f618c691dc434dd588994b41847215689a2e3bba0",  # pragma: allowlist secret
}

# Of uv's own wheels. A test compares them with the package index.
UV = "0.14.0"
UV_SHA256 = {
    WINDOWS: "bf2aa77b0798ddc74520593c4a89f37deca603761eec08a792587a934f42ecb3",  # pragma: allowlist secret
    MACOS: "facb765f1064d5831935155ff350e181a691aeb57671edac3df03e4fc19c43ee",  # pragma: allowlist secret
    LINUX: "db600d1278ae358b79cad74f956e1e147a9d234303dbf67c2749bb9f0446bb66",  # pragma: allowlist secret
    LINUX_ARM: "48006965143d897c13ea391911db5611305bddbfb87cd3703ee5ffe72515a471",  # pragma: allowlist secret
}

# The last releases that install on macOS 13. Those in constraints.txt need macOS 14.
MACOS_13 = {
    "geopandas": "1.1.4",
    "onnxruntime": "1.23.2",
    "pyproj": "3.6.1",
    "rasterio": "1.4.1",
    "torch": "2.11.0",
    "torchvision": "0.26.0",
}

# The pinned torch's usual CUDA build, and what NVIDIA says that it needs.
CUDA, CUDA_CAPABILITY, CUDA_DRIVER = "cu130", 7.5, 580


def python_archive(target: str) -> str:
    return f"cpython-{PYTHON}+{PYTHON_BUILD}-{target}-install_only_stripped.tar.gz"


def constraints(root: Path, macos_13: bool = False, cpu_suffix: bool = False) -> str:
    """constraints.txt, for one computer. With `cpu_suffix`, only torch's CPU build will do."""
    lines = []
    for line in (root / "constraints.txt").read_text(encoding="utf-8").splitlines():
        name = line.partition("==")[0]
        if macos_13 and name in MACOS_13:
            line = f"{name}=={MACOS_13[name]}"
        lines.append(line + "+cpu" * (cpu_suffix and name == "torch"))
    return "\n".join(lines)

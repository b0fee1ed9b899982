"""What to tell the user: how large a set-up is, and what to do when one fails."""

from __future__ import annotations

import re
import sys

# Download and disk in GB, without models, rounded up from docs/measurements.md.
SMALL_GB = (0.6, 1.9) if sys.platform == "linux" else (0.5, 1.5)
NVIDIA_GB = 3.5, 7  # estimated from the sizes of the same libraries under pip
EXTRA_MB = 100  # the download for the largest extra, rounded up
CPP_RUNTIME = (
    "Skyfauna needs Microsoft's Visual C++ runtime: install it from "
    "https://aka.ms/vs/17/release/vc_redist.x64.exe and run Set up again."
)
DOES_NOT_LOAD = (
    "The new backend does not load, so check that no virus scanner blocks it, and run Set up "
    "again with Repair ticked."
)
# Patterns in the output of pip or uv, and what to do about each. The first match is used.
_REMEDIES = (
    (r"no space left|not enough space|quota exceeded", "free some disk space"),
    (
        r"certificate|unknownissuer",
        "add your network's certificate authority under Settings > Options > Authentication",
    ),
    (r"\b407\b|proxy|tunnel", "check the proxy under Settings > Options > Network"),
    (
        r"hash mismatch|do not match the hashes",
        "check the network, as a download was altered or cut short",
    ),
    (
        r"cpython\S+: HTTP Error 404",
        "set UV_PYTHON_INSTALL_MIRROR to a mirror that has this Python, or clear it",
    ),
    (
        r"no version of torch==\S+\+cpu",
        "choose a package source that has the CPU build of torch, or clear it under Settings > "
        "Options > Processing",
    ),
    (r"no solution found", "check the other package source, or install a newer plugin"),
    (r"denied|used by another process", "close other QGIS windows, check the folder's permissions"),
    ("", "check the network connection"),
)


def after_failure(stage: str, output: str) -> str:
    remedy = next(text for sign, text in _REMEDIES if re.search(sign, output, re.IGNORECASE))
    return f"{stage} failed: {remedy}, and run Set up again to resume."

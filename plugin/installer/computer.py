"""The computer's platform and GPU, which decide the builds to install."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsFeedback, QgsProcessingException

from ..processes import output_of
from . import pins

_DARWIN_OF_MACOS_13 = 22  # the kernel version that platform.release() gives
# The parts of Microsoft's C++ runtime that the standalone Python does not bring.
_RUNTIME = "msvcp140*.dll", "vcruntime140_threads.dll", "vcomp140.dll", "concrt140.dll"


@dataclass(frozen=True)
class Computer:
    target: str
    macos_13: bool = False
    nvidia: bool = False
    """Whether to install the build of torch for NVIDIA cards."""


def this_computer(nvidia: bool | None, feedback: QgsFeedback) -> Computer:
    """If `nvidia` is None, look for an NVIDIA card that torch can use."""
    if sys.platform == "darwin":
        # Under Rosetta, an Intel QGIS sees x86_64 even on an Apple chip, so ask the kernel.
        if _output_if_installed(["/usr/sbin/sysctl", "-n", "hw.optional.arm64"], feedback) != ["1"]:
            raise QgsProcessingException(
                "Skyfauna cannot run on Intel Macs, because torch is no longer built for them."
            )
        if (darwin := int(platform.release().split(".")[0])) < _DARWIN_OF_MACOS_13:
            raise QgsProcessingException("Update macOS to version 13 or later, and try again.")
        return Computer(pins.MACOS, macos_13=darwin == _DARWIN_OF_MACOS_13)
    target = {
        ("win32", "amd64"): pins.WINDOWS,
        ("win32", "arm64"): pins.WINDOWS,  # which Windows 11 emulates
        ("linux", "x86_64"): pins.LINUX,
        ("linux", "aarch64"): pins.LINUX_ARM,
    }.get((sys.platform, platform.machine().lower()))
    if not target:
        raise QgsProcessingException(
            f"There is no ready-made backend for {sys.platform} on {platform.machine()}, so give "
            "the Python of an environment of your own, under the advanced parameters."
        )
    return Computer(target, nvidia=_has_usable_card(feedback) if nvidia is None else nvidia)


def _has_usable_card(feedback: QgsFeedback) -> bool:
    query = ["nvidia-smi", "--query-gpu=compute_cap,driver_version", "--format=csv,noheader"]
    for card in _output_if_installed(query, feedback):
        with suppress(ValueError):  # an old driver prints an error message
            capability, driver = card.split(",")
            new_driver = int(driver.split(".")[0]) >= pins.CUDA_DRIVER
            if new_driver and float(capability) >= pins.CUDA_CAPABILITY:
                return True
    return False


def _output_if_installed(command: list[str], feedback: QgsFeedback) -> list[str]:
    return output_of(command, os.environ, feedback)[1] if shutil.which(command[0]) else []


def copy_cpp_runtime(folder: Path) -> bool:
    """Copy QGIS's Visual C++ runtime, as a system-wide install needs an administrator."""
    places = Path(sys.executable).parent, Path(sys.exec_prefix)
    found = [file for place in places for name in _RUNTIME for file in place.glob(name)]
    for file in found:
        shutil.copyfile(file, folder / file.name)
    return bool(found)

"""Skyfauna against its peers, side by side, on whole 20 MP photos.

Usage: speed.py FOLDER PYTHON. FOLDER is from day_photos.py, and PYTHON is that of the peers' own
environment (see peer.py). Each side is a new process with no cache. Its time per photo includes
reading and decoding, and leaves out what is done once per run.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import machine, timed

OVERLAP = 0.2  # SAHI's default
OWL_TILE_PX = 512  # what --model owlvit takes when it knows no scale
# Billions of operations. The spotter's are per pixel, and ViT-B/32's per tile of 577 tokens.
SPOTTER_GOP = 2 * 31_600 / 1e9
OWL_GOP = (12 * (24 * 768**2 * 577 + 4 * 577**2 * 768) + 576 * 2 * 768 * (3072 + 2048)) / 1e9


def int8_limit() -> float:
    """The CPU's best billions of operations per second, on a large matrix product."""
    matrix = (30 * torch.randn(2048, 2048)).to(torch.int8)
    seconds = timeit.repeat(lambda: torch._int_mm(matrix, matrix.T), number=1, repeat=30)
    return 2 * len(matrix) ** 3 / min(seconds) / 1e9


def ours(photos: Sequence[Path], *options: object) -> tuple[float, float]:
    """Seconds per photo, and tiles per photo. The clock starts at the first finished tile."""
    ticks: list[tuple[float, int]] = []

    def heard(event: dict[str, Any]) -> None:
        if event.get("stage") == "Detecting" and event["done"]:
            ticks.append((time.monotonic(), event["done"]))

    with tempfile.TemporaryDirectory() as folder:
        given = "--find", "elephant seal", "--no-cache", "--no-align", *options
        timed("detect", *photos, *given, "-o", Path(folder, "found.gpkg"), heard=heard)
    (start, first), (end, last) = ticks[0], ticks[-1]
    return (end - start) / (last - first) * last / len(photos), last / len(photos)


def peer(name: str, tile_px: int, photos: Sequence[Path], overlap: float = OVERLAP) -> list[float]:
    command = [sys.argv[2], Path(__file__).with_name("peer.py"), name, tile_px, overlap, *photos]
    printed = subprocess.check_output([*map(str, command)], text=True, stderr=subprocess.DEVNULL)
    return [float(figure) for figure in printed.splitlines()[-1].split()]


def row(what: str, own: float, other: float) -> None:
    print(f"| {what} | {own:.3f} s | {other:.3f} s | {other / own:.1f} times |", flush=True)


if __name__ == "__main__":
    every = sorted(Path(sys.argv[1], "photos").iterdir())
    photos = [every[number] for number in np.random.default_rng(0).permutation(len(every))[:60]]
    print(f"{machine()}. Limit in int8: {(limit := int8_limit()):,.0f} GOP/s")
    stock, stock_tiles = peer("owlvit", OWL_TILE_PX, photos[:1])
    row("The default route against OWL-ViT", ours(photos)[0], stock)
    row("The same on a third of the photos", ours(photos[:20], "--no-screen")[0], stock)

    full_size = "--tile", 640, "--overlap", OVERLAP
    yolo, forest = peer("yolo", 640, photos[:4])[0], peer("deepforest", 800, photos[:1], 0.05)[0]
    spotter, tiles = ours(photos[:10], "--model", "spotter", *full_size)
    general = ours(photos[:20], *full_size)[0]
    for name, seconds in (("The spotter", spotter), ("The general model", general)):
        row(f"{name} against YOLO26n", seconds, yolo)
        row(f"{name} against DeepForest", seconds, forest)

    owl, owl_tiles = ours(photos[:1], "--model=owlvit", "--tile", OWL_TILE_PX, "--overlap", OVERLAP)
    row("--model owlvit against stock, per tile", owl / owl_tiles, stock / stock_tiles)
    shares = SPOTTER_GOP * 640**2 * tiles / spotter / limit, OWL_GOP * owl_tiles / owl / limit
    print("Shares of the limit: the spotter {:.0%}, OWL-ViT {:.0%}".format(*shares))

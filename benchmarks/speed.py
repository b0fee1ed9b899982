"""The text model against the peer, on the same test tiles, and if asked against itself in floats.

Usage: speed.py [floats]. Each side is a new process, so its time includes starting and loading.
With a GPU, both sides use it.
"""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import pandas as pd
import torch
from common import SEALS, data, timed

from skyfauna import api
from skyfauna.events import QUIET
from skyfauna.hub import fetch
from skyfauna.labels.coco import read_coco

# ViT-B/32 on 577 tokens: twelve layers' linears and attention, the patches, and the heads.
GFLOP_A_TILE = (12 * (24 * 768**2 * 577 + 4 * 577**2 * 768) + 576 * 2 * 768 * (3072 + 2048)) / 1e9


def matmul_limits() -> tuple[float, float]:
    """The CPU's best billions of operations a second, in fp32 and in int8."""

    def best(multiply: object, matrix: torch.Tensor) -> float:
        seconds = timeit.repeat(lambda: multiply(matrix, matrix.T), number=1, repeat=15)
        return 2 * len(matrix) ** 3 / min(seconds) / 1e9

    values = torch.randn(2048, 2048)
    return best(torch.mm, values), best(torch._int_mm, (30 * values).to(torch.int8))


def ours(labels: Path, output: Path, *options: object) -> dict[str, float]:
    ticks: list[tuple[float, int]] = []

    def heard(event: dict) -> None:
        if event.get("stage") == "Detecting" and event["done"]:
            ticks.append((time.monotonic(), event["done"]))

    arguments = "detect", labels, "--no-cache", "--threshold=0", *options, "-o", output
    seconds = timed(*arguments, heard=heard).seconds
    (start, first), (end, last) = ticks[0], ticks[-1]
    return {"seconds": seconds, "a_tile": (end - start) / (last - first)}


def peer(labels: Path, output: Path, prompt: str) -> dict[str, float]:
    start, script = time.monotonic(), Path(__file__).with_name("peer.py")
    printed = subprocess.check_output([sys.executable, script, labels, prompt, output], text=True)
    return {"seconds": time.monotonic() - start, "a_tile": float(printed.split()[-1])}


if __name__ == "__main__":
    sides, rows = 3 if "floats" in sys.argv else 2, []
    fp32, int8 = matmul_limits()
    print(f"Matmul limit: {fp32:.0f} GFLOP/s in fp32, {int8:.0f} in int8", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "results.json")
        for name, (prompt, _) in SEALS.items():
            labels = data("detection", name, "test.json")
            # Weights that are given as a folder keep their floats.
            for side, run, options in (
                ("peer", peer, [prompt]),
                ("ours", ours, ["--find", prompt, "--model", "owlvit"]),
                ("ours in floats", ours, ["--find", prompt, "--model", fetch("owlvit", QUIET)]),
            )[:sides]:
                row = {"set": name, "side": side, "tiles": len(read_coco(labels).image_ids)}
                row |= run(labels, output, *options)
                rows.append(row | {"ap50": api.evaluate(output, labels).figures["ap50"]})
                print(rows[-1], flush=True)
    table = (
        pd.DataFrame(rows).eval("working = a_tile * tiles").groupby("side").sum(numeric_only=True)
    )
    rate = GFLOP_A_TILE * table["tiles"] / table["working"]
    shares = {"a_tile": GFLOP_A_TILE / rate, "of_fp32": rate / fp32, "of_int8": rate / int8}
    print(table[["seconds"]].assign(ratio=table["seconds"]["peer"] / table["seconds"], **shares))

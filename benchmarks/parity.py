"""What the comparisons with real mmdet share: a run of it, and the gaps between two answers."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import PIL.Image
import torch

from skyfauna.geometry import Array

HERE = Path(__file__).parent
NAMES = ["harbor seal", "narwhal"]
DESCRIPTIONS = ["A plump grey spindle, lying on ice", "Is it mottled? It has a tusk"]
# Written out here, so that mmdet's prompts owe nothing to our captions.
PROMPTS: dict[str, dict[str, Any]] = {
    "keyword": {"text": "harbor seal. narwhal"},
    "sentence": {
        "text": "Species that may be present: harbor seal, narwhal. A plump grey spindle, lying "
        "on ice. Is it mottled? It has a tusk.",
        "spans": [[29, 40], [42, 49]],
    },
}


def run_mmdet(
    folder: Path, rgb: Array, bert: Path, small: bool, repeats: int, batches: Sequence[Any] = ()
) -> dict[str, Any]:
    """It also leaves its checkpoint in the folder, as epoch_20.pth."""
    PIL.Image.fromarray(rgb).save(folder / "tile.png")
    job = {"bert": str(bert), "small": small, "repeats": repeats, "batches": batches}
    (folder / "job.json").write_text(json.dumps(job | {"prompts": list(PROMPTS.values())}))
    command = [HERE.parent / "run", "mmdet-python", HERE / "mmdet_reference.py", folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return dict(json.loads((folder / "answers.json").read_bytes()))


@contextmanager
def ties_as_in(theirs: dict[str, Any]) -> Iterator[list[int]]:
    """Rank proposals in mmdet's order, where the scores differ only by rounding.

    Each rank has its own query embedding, so two proposals that swap get other answers. Yields a
    list of how many ranks differed at each pass.
    """
    topk, order, swapped = torch.topk, torch.tensor(theirs["proposals"]), []

    def ranked(scores: torch.Tensor, *arguments: Any, **named: Any) -> tuple[torch.Tensor, ...]:
        values, own = topk(scores, *arguments, **named)
        swapped.append(int((own != order).sum()))
        tied = (scores.gather(1, order) - values).abs().max() < 1e-5
        return values, order if tied else own

    with mock.patch("torch.topk", ranked):
        yield swapped


def gaps(xyxy: Array, scores: Array, theirs: dict[str, Any], size: Sequence[int]) -> Array:
    """The worst gap in a box, as a share of the picture, and in a score, over mmdet's answers."""
    sides = np.tile(size, 2)
    boxes = np.abs(xyxy.clip(0, sides) - np.array(theirs["boxes"])[:, None]) / sides
    apart = np.stack([boxes.max(2), np.abs(scores.T[theirs["labels"]].T - theirs["scores"]).T], 2)
    return apart[np.arange(len(apart)), apart.max(2).argmin(1)].max(0)

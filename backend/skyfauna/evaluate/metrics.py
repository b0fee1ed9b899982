"""The OpenWildlife paper's metrics, on whole images."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from skyfauna.evaluate.matches import hits, is_point
from skyfauna.geometry import Array, centred_in
from skyfauna.layers.schema import BOX
from skyfauna.settings import EvaluateSettings


def average_precision(scores: Array, hit: Array, positives: int) -> float | None:
    """COCO's 101-point interpolated AP, with no limit on boxes per image."""
    if not positives:
        return None
    right = np.cumsum(hit[np.argsort(-scores, kind="stable")])
    precision = np.append(right / np.arange(1, len(right) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(right / positives, np.linspace(0, 1, 101))].mean())


def best_f1(scores: Array, hit: Array, positives: int) -> tuple[float, float | None]:
    """The highest F1 of any threshold, and that threshold."""
    if not len(scores):
        return 0.0, None
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * np.cumsum(hit[order], dtype=float) / (np.arange(1, len(order) + 1) + positives)
    f1[:-1][np.diff(scores[order]) == 0] = 0  # a threshold cannot split equal scores
    return float(np.max(f1)), float(scores[order][f1.argmax()])


def hits_in_images(found: pd.DataFrame, true: pd.DataFrame, settings: EvaluateSettings) -> Array:
    """Whether each row of `found` is a true positive, ignoring labels."""
    boxes, scores, truths = (
        found[BOX].to_numpy(float),
        found["score"].to_numpy(float),
        true[BOX].to_numpy(float),
    )
    true_rows = true.groupby("image").indices
    hit = np.zeros(len(found), bool)
    for image, rows in found.groupby("image").indices.items():
        if image in true_rows:
            hit[rows] = hits(boxes[rows], scores[rows], truths[true_rows[image]], settings)
    return hit


def outside_crowds(
    found: pd.DataFrame, true: pd.DataFrame, crowds: pd.DataFrame, settings: EvaluateSettings
) -> pd.DataFrame:
    """Drop unmatched boxes inside `iscrowd` regions, which COCO ignores."""
    if crowds.empty:
        return found
    inside, boxes = np.zeros(len(found), bool), found[BOX].to_numpy(float)
    rows = found.groupby("image").indices
    for image, region in zip(crowds["image"], crowds[BOX].to_numpy(float), strict=True):
        own = rows.get(image, [])
        inside[own] |= centred_in(boxes[own], region)
    return found[~inside | hits_in_images(found.fillna({"score": 1}), true, settings)]


def score(
    found: pd.DataFrame, true: pd.DataFrame, images: Sequence[str], settings: EvaluateSettings
) -> dict[str, Any]:
    """All the metrics, as docs/layers.md defines them. `images` includes the empty ones."""
    found = found[found["image"].isin(images)].assign(score=lambda rows: rows["score"].fillna(1))
    true = true[true["image"].isin(images)]
    scores, hit = found["score"].to_numpy(float), hits_in_images(found, true, settings)
    kept = scores >= (settings.threshold or 0)
    right, count = int(hit[kept].sum()), int(kept.sum())
    errors = found[kept]["image"].value_counts().sub(true["image"].value_counts(), fill_value=0)
    by_label = {}
    for label, of_label in true.groupby(true["label"].str.casefold()):
        named = found[found["label"].str.casefold() == label]
        by_label[of_label["label"].iloc[0]] = average_precision(
            named["score"].to_numpy(float), hits_in_images(named, of_label, settings), len(of_label)
        )
    shared = set(found["label"].str.casefold()) & set(true["label"].str.casefold())
    f1, threshold = best_f1(scores, hit, len(true))
    points = any(is_point(rows[BOX].to_numpy(float)).any() for rows in (found, true))
    return {
        "match": {"auto": "distance" if points else "iou"}.get(settings.match, settings.match),
        "images": len(images),
        "true": len(true),
        "found": count,
        "ap50": average_precision(scores, hit, len(true)),
        "map50": fmean(ap or 0 for ap in by_label.values()) if shared else None,
        "ap50_by_label": by_label if shared else {},
        "precision": right / count if count else None,
        "recall": right / len(true) if len(true) else None,
        "f1": 2 * right / (count + len(true)) if count + len(true) else None,
        "count_rmse": float(np.sqrt((errors**2).sum() / len(images))),
        "best_f1": f1,
        "best_threshold": threshold,
    }

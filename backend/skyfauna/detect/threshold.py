"""A threshold that follows a survey's verdicts."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from skyfauna.detect.calibration import fit_calibration
from skyfauna.detect.review_order import scores_at
from skyfauna.detect.scanner import Scan
from skyfauna.layers.schema import BOX

FAINTEST = 0.02  # the lowest score that is looked at
LEAST_VERDICTS = 20  # fewer say little about a threshold. A guess
_LEAST_ACCEPTED, _BELOW_JUDGED = 0.15, 0.8  # shares of the verdicts and of a score. Guesses


def threshold_from(
    scans: Iterable[Scan], verdicts: pd.DataFrame, usual: float
) -> tuple[float, int]:
    """The score that is as likely to be right here as `usual` is elsewhere, and the verdicts used.

    `verdicts` has the accepted and the rejected boxes. That a reviewer sees doubtful boxes first
    does no harm, since the fit is of the chance of being right, given the score.
    """
    scores, right = [np.empty(0)], [np.empty(0, bool)]
    for scan in scans:
        own = verdicts[verdicts["image_hash"] == scan.content_hash]
        found = scores_at(own[BOX].to_numpy(float), scan.boxes)
        scores.append(found[found > 0])
        right.append((own["verdict"] != "reject").to_numpy()[found > 0])
    judged, animal = np.concatenate(scores), np.concatenate(right)
    # Someone who only rejects has passed over the right boxes, so theirs is no sample.
    if len(judged) < LEAST_VERDICTS or animal.mean() < _LEAST_ACCEPTED:
        return usual, 0
    slope, offset = fit_calibration(judged, animal, (1.0, 0.0))
    # Verdicts say little of scores far from those that were judged.
    lowest = _BELOW_JUDGED * min(usual, np.quantile(judged[animal], 0.2))
    highest = max(usual, np.quantile(judged[~animal], 0.75) + 0.01 if not animal.all() else 0)
    fitted = expit((logit(usual) - offset) / slope).clip(lowest, highest)
    return round(float(fitted), 2), len(judged)

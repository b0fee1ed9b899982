"""Fitting the score threshold to a reviewer's verdicts."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from skyfauna.detect.calibration import fit_calibration
from skyfauna.detect.review_order import scores_at
from skyfauna.detect.scanner import Scan
from skyfauna.layers.schema import BOX

FAINTEST = 0.02  # the lowest score that is matched with a verdict. A guess
LEAST_VERDICTS = 20  # verdicts needed before the threshold is changed. A guess
_LEAST_ACCEPTED = 0.15  # share of those verdicts that must be acceptances. A guess
_ACCEPTED_QUANTILE = 0.2  # of accepted scores, which sets the lowest threshold. A guess
_REJECTED_QUANTILE = 0.75  # of rejected scores, which sets the highest threshold. A guess
_BELOW_JUDGED = 0.8  # factor by which the threshold may go below the accepted quantile. A guess


def threshold_from(
    scans: Iterable[Scan], verdicts: pd.DataFrame, usual: float
) -> tuple[float, int]:
    """The score at which a box is an animal with probability `usual`, and the verdicts used.

    It fits Platt scaling to the accepted and rejected boxes in `verdicts`. Reviewing doubtful boxes
    first does not bias the fit, because the fit is conditional on the score.
    """
    scores, right = [np.empty(0)], [np.empty(0, bool)]
    for scan in scans:
        own = verdicts[verdicts["image_hash"] == scan.content_hash]
        found = scores_at(own[BOX].to_numpy(float), scan.boxes)
        scores.append(found[found > 0])
        right.append((own["verdict"] != "reject").to_numpy()[found > 0])
    judged, animal = np.concatenate(scores), np.concatenate(right)
    # A reviewer who only rejects has skipped the correct boxes, so the sample is biased.
    if len(judged) < LEAST_VERDICTS or animal.mean() < _LEAST_ACCEPTED:
        return usual, 0
    slope, offset = fit_calibration(judged, animal, (1.0, 0.0))
    # Do not extrapolate far beyond the scores that were reviewed.
    lowest = _BELOW_JUDGED * min(usual, np.quantile(judged[animal], _ACCEPTED_QUANTILE))
    highest = max(
        usual, np.quantile(judged[~animal], _REJECTED_QUANTILE) + 0.01 if not animal.all() else 0
    )
    fitted = expit((logit(usual) - offset) / slope).clip(lowest, highest)
    return round(float(fitted), 2), len(judged)

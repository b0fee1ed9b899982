"""Score a survey's unreviewed detections again with a taught model, to reorder the review."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.kinds import load_detector
from skyfauna.detect.review_order import review_order, scores_at
from skyfauna.detect.runner import Runner
from skyfauna.detect.scanner import Scanner
from skyfauna.events import Reporter, track
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.survey.pictures import Sources
from skyfauna.survey.survey import Survey

_MAX_RANKED = 2000  # only the images of this many detections, first in review order. A guess
_MIN_SCORE = 0.02  # the threshold for this run, low so that weak boxes get a score too. A guess


def ranked(survey: Survey, model: str, reporter: Reporter) -> pd.DataFrame:
    """The new `score` and `review_order` of each detection, by `id`."""
    rows = survey.detections.dropna(subset=BOX)
    rows = rows[rows["status"] == schema.UNREVIEWED]
    first = (
        rows.nsmallest(_MAX_RANKED, "review_order")
        if "review_order" in rows
        else rows[:_MAX_RANKED]
    )
    rows, imagery = rows[rows["image"].isin(first["image"])], Sources(survey)
    settings = replace(survey.record.as_surveyed, model=model, threshold=_MIN_SCORE)
    scores, images = pd.Series(np.nan, rows.index), rows.groupby("image")
    with closing(ResultCache(settings.cache_mb, reporter)) as cache:
        scanner = Scanner(Runner(load_detector(settings, reporter), settings, cache))
        for location, own in track(images, images.ngroups, "Scoring again", reporter):
            (scan,) = scanner.scan([imagery.at(location)], lambda _: None)
            if scan.processed:
                scores[own.index] = scores_at(own[BOX].to_numpy(), scan.boxes)
    rows = rows.assign(score=scores.round(4)).dropna(subset="score")
    return rows.assign(review_order=review_order(rows))[["id", "score", "review_order"]]

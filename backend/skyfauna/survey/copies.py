"""Merge copies of one survey that were reviewed separately."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.survey.keys import Keys
from skyfauna.survey.review import Review
from skyfauna.survey.site import latest_site
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import viewed


def merged(surveys: Sequence[Survey]) -> Survey:
    """One survey with everyone's verdicts. If the models differ, it has the first's detections."""
    first = surveys[0]
    # Sorted by content, so that the result does not depend on the order of the arguments.
    surveys = sorted(surveys, key=_rank)
    base = next(one for one in surveys if one.record.model == first.record.model)
    keys, logs = Keys(base.keys, renamed=True), []
    for one in surveys:
        known = [keys.has(image, key) for image, key in one.keys.items()]
        if 2 * sum(known) < len(known):
            raise UserError(
                f"{one} and {base} are surveys of different imagery, not copies of one."
            )
        logs.append(_beside(base, one.review.rekeyed(keys.now).rows))
    review = Review().joined(pd.concat(logs, ignore_index=True))
    if len(review.draw) > max(len(one.review.draw) for one in surveys):
        raise UserError(
            "These copies each drew an audit of their own, which together are no random sample. "
            "Draw a new one in one copy, with another seed, and merge again."
        )
    return viewed(replace(base, review=review)).noting(site=latest_site(surveys))


def _rank(survey: Survey) -> tuple[object, ...]:
    """A sort key that prefers a copy that can find its images, and then the one with most boxes."""
    found = sum(Path(image).exists() for image in survey.keys)
    boxes = survey.detections["score"].count() + len(survey.weak)
    return -found, -boxes, survey.individuals is None, survey.digest(True), survey.name


def _beside(base: Survey, rows: pd.DataFrame) -> pd.DataFrame:
    """Use the base survey's image paths, since a copy may be far from the photos."""
    images = {key: image for image, key in base.keys.items()}
    return rows.assign(
        **{
            name: rows[f"{name}_hash"].map(images).astype("str").fillna(rows[name])
            for name in ("image", "other_image")
        }
    )

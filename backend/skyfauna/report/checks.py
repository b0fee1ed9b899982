"""The report's account of what was checked, by whom, and the detector's recall and precision."""

from dataclasses import dataclass

import pandas as pd

from skyfauna.events import counted
from skyfauna.layers import schema
from skyfauna.report.results import Occasion
from skyfauna.report.words import NONE, Rows, Table, listed, share
from skyfauna.survey.agreement import agreement_of
from skyfauna.survey.count import COMPLETE, DRAFT
from skyfauna.survey.review import AUDIT, FROM_LABELS, FROM_REPLAY, PLAN, WINDOW, Review
from skyfauna.survey.survey import Survey


@dataclass(frozen=True)
class Check:
    """What was checked on one occasion."""

    occasion: Occasion
    units: int = 0
    """The number of random windows or images, or 0 if there was no sample."""
    unit: str = ""
    animals: int | None = None
    recall: float | None = None
    precision: float | None = None

    @property
    def extent(self) -> str:
        standing = self.occasion.count.standing
        if standing == DRAFT:
            return "no random sample"
        if not self.units:
            return "all processed imagery"
        if standing == COMPLETE:
            return f"all {counted(self.units, self.unit)}"
        return counted(self.units, f"random {self.unit}")


def check_of(survey: Survey, occasion: Occasion) -> Check:
    total = occasion.count.total
    if audit := total and total.details.get("audit"):
        figures = (audit.get(name) for name in ("true", "recall", "precision"))
        return Check(occasion, audit["images"], audit.get("unit", "image"), *figures)
    if occasion.count.standing == DRAFT:
        return Check(occasion)
    rows, coverage = (
        one[one["image"].isin(occasion.images)] for one in (survey.detections, survey.coverage)
    )
    detected, true = rows["score"] >= (survey.threshold or 0), rows["status"] == schema.ACCEPTED
    right, found, present = (int(one.sum()) for one in (detected & true, detected, true))
    if survey.record.taught_on or not (found or survey.record.model):
        return Check(occasion, animals=present)  # no model, or one that learnt from these images
    if rows["score"].count() < coverage["found"].sum() and _has_deleted_boxes(survey):
        found = 0
    recall, precision = (right / whole if whole else None for whole in (present, found))
    return Check(occasion, 0, "", present, recall, precision)


def _has_deleted_boxes(survey: Survey) -> bool:
    """Whether false detections were deleted from the layer, which inflates its precision."""
    _, loose = survey.review.on(survey.keyed(survey.detections))
    return bool((loose["status"] == schema.REJECTED).any())


def checks_table(checks: list[Check]) -> Table | None:
    if all(one.animals is None for one in checks):
        return None
    rows = [
        [
            one.occasion.title,
            one.extent,
            NONE if one.animals is None else f"{one.animals:,}",
            *map(share, (one.recall, one.precision)),
        ]
        for one in checks[::-1]
    ]
    return Table(["Occasion", "Checked in full", "Sightings there", "Recall", "Precision"], rows, 2)


def _verdicts(survey: Survey) -> pd.DataFrame:
    return survey.review.rows[~survey.review.rows["verdict"].isin([AUDIT, PLAN, WINDOW])]


def played(survey: Survey) -> str | None:
    """ "all" or "some" if verdicts were simulated from labels, and otherwise None."""
    replayed = _verdicts(survey)["origin"] == FROM_REPLAY
    return None if not replayed.any() else "all" if replayed.all() else "some"


def played_in_words(survey: Survey) -> list[str]:
    said = (
        "of this survey's verdicts were simulated from a file of labels, and were not "
        "given by a person."
    )
    return [f"{part.capitalize()} {said}"] if (part := played(survey)) else []


def reviewers(survey: Survey) -> str:
    rows = _verdicts(survey)
    imported, own = rows["origin"] == FROM_LABELS, rows["origin"] != FROM_REPLAY
    names = Review(rows[own]).reviewers
    said = [f"{name} ({counted(number, 'verdict')})" for name, number in names.items()]
    for words, which in (
        ("given with no name", own & ~imported & rows["reviewer"].isna()),
        ("imported from a file of labels", imported & rows["reviewer"].isna()),
        ("simulated from labels, by no person", ~own),
    ):
        said += [f"{counted(int(which.sum()), 'verdict')} {words}"] * bool(which.any())
    return listed(said) or "None"


def review_rows(survey: Survey) -> Rows:
    rows = survey.detections
    accepted, judged = rows["status"] == schema.ACCEPTED, rows["status"] != schema.UNREVIEWED
    numbers = {
        "Accepted": (accepted & rows["score"].notna()).sum(),
        "Rejected": (rows["status"] == schema.REJECTED).sum(),
        "Added": (accepted & rows["score"].isna()).sum(),
        "Conflicts left open": 0 if survey.conflicts is None else len(survey.conflicts),
        "Links judged": 0
        if survey.links is None
        else (survey.links["status"] != schema.UNREVIEWED).sum(),
    }
    reviewed = f"{judged.sum():,} of {len(rows):,} ({judged.sum() / max(len(rows), 1):.0%})"
    said = [("Detections reviewed", reviewed)]
    said += [(name, f"{number:,}") for name, number in numbers.items() if number]
    if agreement := agreement_of(survey):
        said.append(("Agreement", agreement.in_words()))
    return said

"""Score a survey, or a COCO results list, against true labels."""

from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.evaluate.metrics import outside_crowds, score
from skyfauna.events import Findings, Reporter, counted, some
from skyfauna.files import existing, match_images
from skyfauna.labels.coco import read_coco, read_results
from skyfauna.labels.reader import inside_images, labels_on
from skyfauna.layers import schema
from skyfauna.layers.schema import BOX
from skyfauna.settings import EvaluateSettings
from skyfauna.survey.reader import Surveyish, open_survey, path_of
from skyfauna.survey.survey import Survey


def scored(
    detections: Surveyish, labels: Surveyish, matching: EvaluateSettings, reporter: Reporter
) -> Findings:
    if given := path_of(labels):
        existing(given)  # before a large survey is opened
    if (path := path_of(detections)) and path.suffix.lower() == ".json":
        if not (given and given.suffix.lower() == ".json"):
            raise UserError(f"{path} is COCO results, so {labels} must be the COCO file of labels.")
        coco = read_coco(given)
        truth, found = inside_images(coco.as_labels(), given), read_results(path, coco)
        matched = match_images(found["image"].unique(), processed := truth.complete)
        found = found.assign(image=found["image"].map(matched).fillna(found["image"]))
    else:
        truth = labels_on(labels, survey := open_survey(detections))
        found, processed = _from_layer(survey, truth.complete)
    for caution in truth.cautions:
        reporter.warning(caution)
    if not truth.complete:
        raise UserError(f"{labels} has no image that is marked complete.")
    if truth.boxes[BOX].isna().any(axis=None):
        raise UserError(f"{labels} has shapes drawn on the map. Scoring needs pixel boxes.")
    images = sorted(set(truth.complete) & set(processed))
    if not images:
        raise UserError(f"{detections} covers none of the images in {labels}.")
    if missed := sorted(set(truth.complete) - set(images)):
        names = some([Path(image).name for image in missed])
        reporter.warning(f"These labelled images were not processed, and are left out: {names}.")
    found = outside_crowds(found, truth.boxes, truth.crowds, matching)
    figures = score(found, truth.boxes, images, matching) | {"unprocessed": len(missed)}
    shown = {
        name: "n/a" if value is None else f"{value:.3f}"
        for name, value in figures.items()
        if not isinstance(value, str | dict)
    }
    summary = [
        f"{figures['found']:,} found against {figures['true']:,} true in "
        f"{counted(len(images), 'image')}, matched by {figures['match']}.",
        "AP50 {ap50} whatever the label, mAP50 {map50} by label.".format(**shown),
        "Precision {precision}, recall {recall}, F1 {f1}, "
        "count RMSE {count_rmse} per image.".format(**shown),
        "The best F1 is {best_f1}, at threshold {best_threshold}.".format(**shown),
    ]
    return summary, figures


def _from_layer(survey: Survey, labelled: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The detections that were not rejected, and the images that were processed."""
    found = survey.detections[survey.detections["status"] != schema.REJECTED]
    if found[BOX].isna().any(axis=None):
        raise UserError(f"{survey} needs pixel boxes in the fields {', '.join(BOX)}.")
    if survey.coverage.empty:
        return found, labelled if found.empty or found["image"].isin(labelled).any() else []
    return found, [*survey.images(schema.PROCESSED) - survey.images(schema.FAILED)]

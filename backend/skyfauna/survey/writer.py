"""Save a survey, keeping the review of the file that it replaces."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from skyfauna.errors import UserError
from skyfauna.events import counted, some
from skyfauna.files import Location
from skyfauna.imagery.keys import is_of_pixels
from skyfauna.layers import schema
from skyfauna.layers.reader import Layers
from skyfauna.layers.side_files import is_ours, side_file
from skyfauna.layers.writer import check_layers_output, layers_at, write_layers
from skyfauna.survey.keys import Keys
from skyfauna.survey.reader import open_review, open_survey
from skyfauna.survey.review import AUDIT, FROM_LABELS, FROM_REPLAY, PLAN, WINDOW, now, per_image
from skyfauna.survey.site import with_site_of
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import fitting
from skyfauna.survey.views import mark_of, viewed


def survey_at(output: Path | None) -> Survey:
    """The survey that writing to `output` would replace, or an empty one."""
    if output is None:
        return Survey()
    names = layers_at(output)
    beside = (is_ours(side_file(output, name), name) for name in ("individuals", "coverage"))
    if "detections" in names or (
        output.suffix.lower() == ".geojson" and any(beside) and is_ours(output, "detections")
    ):
        return open_survey(output)
    return open_review(output) if "reviews" in names else Survey()


def taking_over(survey: Survey, earlier: Survey, imported: bool = False) -> Survey:
    """Add the `earlier` survey's verdicts. Raises UserError if it is of other imagery.

    Labels that were just `imported` replace the same person's labels of the same images.
    """
    survey = with_site_of(survey, earlier)
    played_again = (survey.review.rows["origin"] == FROM_REPLAY).any()
    if not len(earlier.review) or (played_again and earlier.review.is_only_played):
        return survey.noting(shown=mark_of(survey.review.rows))
    keys, alike = Keys(survey.keys, renamed=True), _retagged(survey, earlier)
    rows = earlier.review.rekeyed(lambda image, key: keys.now(image, alike.get(key, key))).rows
    rows = rows.drop(_replaced_labels(survey, earlier, rows, imported))
    survey = replace(survey, review=survey.review.joined(rows))
    kept = [keys.has(image, alike.get(key, key)) for image, key in earlier.keys.items()]
    lost = strays(survey).query(
        "verdict not in @drawn", local_dict={"drawn": [AUDIT, PLAN, WINDOW]}
    )
    if len(lost) and 2 * sum(kept) < len(kept):
        raise UserError(
            f"{earlier.name} holds a reviewed survey of other imagery, such as "
            f"{Path(lost['image'].fillna('').iloc[0]).name}, which would be lost. Choose another "
            "output, or give its imagery too, to keep both."
        )
    return viewed(survey)


def _replaced_labels(
    survey: Survey, earlier: Survey, rows: pd.DataFrame, imported: bool
) -> pd.Index:
    """The earlier label rows that the new labels replace.

    Another person's labels of the same image are refused, since the two counts would add up.
    """
    new, old = (one[one["origin"] == FROM_LABELS] for one in (survey.review.rows, rows))
    # The rows of one import share a time.
    ours, theirs = (pd.MultiIndex.from_frame(one[["time", "image_hash"]]) for one in (new, old))
    new, old = new[~ours.isin(theirs)], old[~theirs.isin(ours)]
    old = old[old["image_hash"].isin(new["image_hash"])]
    # Where nobody is named, only the file's name tells that the labels are the same person's.
    same_file = survey.record.imported == earlier.record.imported and new["reviewer"].isna().any()
    own = old["reviewer"].isin(new["reviewer"].dropna()) | (old["reviewer"].isna() & same_file)
    if len(others := old[~(own & imported)]):
        names = some(sorted(set(others["reviewer"].fillna("someone who is not named"))))
        raise UserError(
            f"{earlier.name} holds other labels of {Path(others['image'].iloc[0]).name}, by "
            f"{names}, which would be lost. Choose another output. `merge` joins two people's "
            "counts."
        )
    return old.index


def strays(survey: Survey) -> pd.DataFrame:
    """The verdicts that match none of the survey's images."""
    rows = survey.review.rows
    return rows[~per_image(rows, Keys(survey.keys).has).eq(True)] if len(rows) else rows


def conflicts_in_words(survey: Survey) -> list[str]:
    if survey.conflicts is None or survey.conflicts.empty:
        return []
    return [
        f"Reviewers differ in {counted(len(survey.conflicts), 'place')}, left unreviewed. Decide "
        "each in Review, or set its status in the layer conflicts."
    ]


def strays_in_words(survey: Survey) -> list[str]:
    if survey.record.selection or (rows := strays(survey)).empty:
        return []
    names = sorted({Path(image).name for image in rows["image"].dropna()})
    return [
        f"{counted(len(rows), 'verdict')} fit no image of this survey: {some(names)} changed or "
        "went missing. They are kept, and apply again if the pictures come back."
    ]


def save_survey(survey: Survey, output: Location, imported: bool = False) -> Survey:
    """Write the survey, and return it as it was written."""
    check_layers_output(path := Path(output), ())
    survey = taking_over(survey, survey_at(path), imported).noting(saved=now().isoformat())
    frames = survey.layers
    if len(survey.review) or "detections" in frames:
        frames["reviews"] = survey.review.rows
    if path.suffix.lower() == ".gpkg" and "detections" in frames and not survey.record.selection:
        # This copy of the boxes shows later which ones were deleted in QGIS.
        rows = survey.detections.dropna(subset=["score", *schema.BOX])
        rows = rows.assign(detected_as=schema.detected_as(rows), wkb=rows.geometry.to_wkb(hex=True))
        frames["saved_boxes"] = pd.DataFrame(rows[list(schema.SAVED_BOXES)])
    write_layers(Layers(frames, survey.record.written(path.resolve().parent)), path)
    return replace(survey, name=str(path))


def _retagged(survey: Survey, earlier: Survey) -> dict[str, str]:
    """Map format 1's file hashes, which change with a photo's tags, to pixel hashes.

    A photo at the same path is the same picture if half of its boxes are found again. One with no
    boxes follows the majority.
    """
    new, old = survey.keys, earlier.keys
    images = [i for i in old if is_of_pixels(new.get(i, "")) and not is_of_pixels(old[i])]
    before = earlier.detections.dropna(subset=["score", *schema.BOX])
    if (before := before[before["image"].isin(images)]).empty:
        return {}
    before = pd.DataFrame(survey.keyed(before)).assign(shape=None)
    again = before.index.isin(fitting(survey.keyed(survey.detections), before)["verdict"])
    same = pd.Series(again).groupby(before["image"]).mean() >= 0.5
    return {old[image]: new[image] for image in images if same.get(image, same.mean() >= 0.5)}

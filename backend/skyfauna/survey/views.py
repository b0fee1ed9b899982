"""Apply the review to the layers: each status, label, tick and added animal."""

from dataclasses import replace

import pandas as pd
import shapely
from geopandas import GeoDataFrame

from skyfauna.layers import schema
from skyfauna.layers.schema import BOX, conform
from skyfauna.survey.conflicts import CONFLICT
from skyfauna.survey.review import REJECT, UNDO
from skyfauna.survey.survey import Survey
from skyfauna.survey.verdict_matches import shapes_of
from skyfauna.text import one_spelling


def viewed(survey: Survey) -> Survey:
    review = survey.review
    survey = _with_verdicts(survey) if len(review.standing) else survey
    rows, coverage = survey.detections, survey.coverage
    survey = replace(
        survey,
        detections=rows.assign(label=one_spelling(rows["label"])),
        coverage=coverage.assign(complete=review.complete(survey.keyed(coverage))),
        audit=_audit(survey),
    )
    if (links := survey.links) is not None:
        status = review.of_links(survey.keyed(rows), links)["status"]
        survey = replace(survey, links=links.assign(status=status))
    return replace(survey, conflicts=_conflicts(survey)).noting(shown=mark_of(review.rows))


def mark_of(rows: pd.DataFrame) -> list[int | str]:
    """The log's length and last time, which reveal appended rows. The plugin writes it too."""
    return [len(rows), rows["time"].iloc[-1].isoformat("T", "milliseconds") if len(rows) else ""]


def missed(survey: Survey, unfitted: pd.DataFrame) -> pd.DataFrame:
    """Among unmatched verdicts, the animals that a person saw in a processed image."""
    processed = survey.images(schema.PROCESSED) if not survey.record.selection else ()
    images = {key: image for image, key in survey.keys.items() if image in processed}
    seen = (unfitted["status"] == schema.ACCEPTED) | (unfitted["verdict"] == CONFLICT)
    seen &= unfitted[["x0", "shape"]].notna().any(axis=1)
    rows = unfitted[seen & unfitted["image_hash"].isin(images)]
    rows = rows.sort_values(["image_hash", *BOX, "shape"])
    return rows.assign(image=rows["image_hash"].map(images))


def _with_verdicts(survey: Survey) -> Survey:
    rows = survey.with_more(survey.weak)
    if "detected_as" not in rows and rows["score"].notna().any():
        rows = rows.assign(detected_as=rows["label"].where(rows["score"].notna()))
    verdicts, unfitted = survey.review.on(survey.keyed(rows))
    verdict = verdicts["verdict"]
    label = rows["label"].mask(verdict.isin([UNDO, CONFLICT]), schema.detected_as(rows))
    # A rejected box keeps whatever label the latest model gave it.
    label = label.mask(verdicts["label"].notna() & ~verdict.isin([REJECT, UNDO]), verdicts["label"])
    rows = rows.assign(status=verdicts["status"].fillna(rows["status"]), label=label)
    weak = (rows.index >= len(survey.detections)) & (rows["status"] != schema.ACCEPTED)
    weak &= verdict != CONFLICT
    # In a model's survey, a box with no score was added by a person, so an undo removes it.
    kept = ~((verdict == UNDO) & rows["score"].isna() & bool(survey.record.model))
    survey = survey.split(rows[kept], weak[kept])
    added = missed(survey, unfitted)
    added = GeoDataFrame(
        added[["image", "label", "status", *BOX]], geometry=shapes_of(added, survey.detections)
    )
    return replace(survey, detections=survey.with_more(added.fillna({"label": schema.UNNAMED})))


def _conflicts(survey: Survey) -> GeoDataFrame | None:
    """The conflicts layer. After a merge it exists even if empty, since QGIS may have it open."""
    if not survey.review.history.is_forked:
        return None
    rows = survey.keyed(survey.detections)
    boxes, pairs = survey.review.on(rows)[0], survey.review.on_pairs(rows)
    pairs = pairs.dropna(subset="said").sort_values(["a", "b"])
    ours = rows[["id", "image", "geometry"]]
    layer = pd.concat(
        [
            ours.assign(said=boxes["said"]).dropna(subset="said"),
            ours.iloc[pairs["a"]].assign(
                said=pairs["said"].array, other_id=rows["id"].iloc[pairs["b"]].array
            ),
        ],
        ignore_index=True,
    )
    layer = layer.set_geometry(shapely.centroid(layer.geometry.to_numpy()), crs=rows.crs)
    ids = dict.fromkeys(("id", "other_id"), "Int64" if rows["id"].dtype.kind in "iu" else "str")
    return conform(layer.assign(status=schema.UNREVIEWED), schema.CONFLICTS | ids)


def _audit(survey: Survey) -> GeoDataFrame | None:
    review = survey.review
    if (rows := review.draw).empty or survey.coverage.empty:
        return None
    images = {key: image for image, key in survey.keys.items()}
    rows = rows.assign(
        order=range(1, len(rows) + 1),
        image=rows["image_hash"].map(images).fillna(rows["image"]),
        complete=review.complete(rows),
    )
    layer = GeoDataFrame(rows[list(schema.AUDIT)], geometry=shapes_of(rows, survey.coverage))
    return conform(layer.reset_index(drop=True), schema.AUDIT)

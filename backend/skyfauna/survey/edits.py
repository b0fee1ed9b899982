"""A person's edits to the layers, as rows of the review.

The layers and the log can both change between two commands: a status is typed in QGIS, or a
colleague's rows are appended. So a field was edited only if it differs from what the layers were
last `shown` of the log, and the edit is news only if the whole log does not say the same.
"""

import numpy as np
import pandas as pd
import shapely
from geopandas import GeoSeries

from skyfauna.layers import schema
from skyfauna.survey import review as said
from skyfauna.survey.fitting import as_text
from skyfauna.survey.review import END, Review
from skyfauna.survey.survey import Survey
from skyfauna.survey.views import missed
from skyfauna.text import folded


def edits_in(survey: Survey, shown: Review | None) -> pd.DataFrame:
    """If what was `shown` is not known, nothing is taken to have been withdrawn or deleted."""
    logs = [
        survey.review,
        *([shown] if shown is not None and len(shown) < len(survey.review) else []),
    ]
    parts = _of_detections(survey, logs), _of_links(survey, logs), _of_ticks(survey, logs)
    edits = pd.concat([pd.DataFrame(part) for part in parts], ignore_index=True)
    withdrawn = edits["verdict"].isin([said.UNDO, said.INCOMPLETE]) | edits["deleted"].notna()
    return edits if shown is not None else edits[~withdrawn]


def _of_detections(survey: Survey, logs: list[Review]) -> pd.DataFrame:
    rows = survey.keyed(survey.detections)
    status, label = rows["status"], rows["label"].map(folded)
    first = schema.detected_as(rows)
    edited, deleted = pd.Series(True, rows.index), []
    for log in logs:
        verdicts, unfitted = log.on(rows)
        named = verdicts["label"].where(verdicts["verdict"] != said.UNDO).fillna(first)
        relabelled = (named.map(folded) != label) & (status != schema.REJECTED)
        edited &= (verdicts["status"].fillna(schema.UNREVIEWED) != status) | relabelled
        deleted.append(missed(survey, unfitted))
    # Its detector would find a deleted animal again, so that is a rejection.
    gone = deleted[0].merge(deleted[-1][["time", *END[1:], "shape"]].drop_duplicates())
    gone = gone.assign(verdict=np.where(gone["drew"], said.UNDO, said.REJECT), deleted=True)
    choices = {
        said.REJECT: status == schema.REJECTED,
        said.RENAME: (status == schema.UNREVIEWED) & schema.relabelled(rows),
        said.UNDO: status == schema.UNREVIEWED,
        said.ADD: rows["score"].isna(),
    }
    verdict = np.select([one.to_numpy(bool) for one in choices.values()], [*choices], said.ACCEPT)
    rows = rows.assign(verdict=verdict)[edited]
    edits = pd.DataFrame(rows[[*END, "verdict", "label"]]).assign(shape=as_text(rows.geometry))
    return pd.concat([gone[[*edits, "deleted"]], edits])


def _of_links(survey: Survey, logs: list[Review]) -> pd.DataFrame:
    if (links := survey.links) is None:
        return pd.DataFrame()
    rows, edited = survey.keyed(survey.detections), pd.Series(True, links.index)
    for log in logs:
        ends = log.of_links(rows, links)
        edited &= (ends["status"] != links["status"]) & (ends["a"] >= 0)
    a, b = (rows.iloc[ends[end][edited]].reset_index(drop=True) for end in "ab")
    lines = shapely.shortest_line(*(shapely.centroid(one.geometry.to_numpy()) for one in (a, b)))
    verdict_of = {status: verdict for verdict, status in said.STATUS_OF_PAIR.items()}
    return (
        pd.DataFrame(a[END])
        .join(pd.DataFrame(b[END]).add_prefix("other_"))
        .assign(
            verdict=links["status"][edited].map(verdict_of).to_numpy(),
            shape=as_text(GeoSeries(lines, crs=rows.crs)),
        )
    )


def _of_ticks(survey: Survey, logs: list[Review]) -> pd.DataFrame:
    audit = [] if survey.audit is None else [survey.audit]
    rows = pd.concat([one[[*END, "complete"]] for one in (survey.keyed(survey.coverage), *audit)])
    ticked = rows["complete"].fillna(False).to_numpy(bool)
    rows = rows.assign(verdict=np.where(ticked, said.COMPLETE, said.INCOMPLETE))
    return rows[np.all([log.complete(rows) != ticked for log in logs], 0)].drop_duplicates(END)

"""The one place where a survey, or a table, becomes a Count."""

from dataclasses import replace

import pandas as pd
from geopandas import GeoDataFrame

from skyfauna.errors import UserError
from skyfauna.estimate import auditing
from skyfauna.estimate.clusters import adaptive_clusters
from skyfauna.estimate.designs import Design, in_study_area, inside, on_surveyed_ground, within
from skyfauna.estimate.interval import Estimate, exactly, log_normal, of_occasions
from skyfauna.estimate.sample import Sample, Surveyed, counted_sightings, sample_of_counts
from skyfauna.estimate.study import study_of
from skyfauna.events import some
from skyfauna.layers import schema
from skyfauna.layers.counts import Counts
from skyfauna.link.stage import is_fresh, linked_again
from skyfauna.settings import EstimateSettings
from skyfauna.survey.count import CHECKED, COMPLETE, DRAFT, Count, Total
from skyfauna.survey.record import sweep_in_words
from skyfauna.survey.saving import strays_in_words
from skyfauna.survey.survey import Survey
from skyfauna.text import folded


def current(survey: Survey) -> Survey:
    """With individuals that follow from its review."""
    return survey if is_fresh(survey) else linked_again(survey)


def count_of(survey: Survey, settings: EstimateSettings = EstimateSettings()) -> Count:
    """A survey that fits no estimator still has its animals, and a `problem` for its total."""
    survey = current(survey)
    links = of_occasions([*(survey.record.counts or {}).values()])
    animals = _animals(survey)
    doubted = survey.detections["individual"].nunique() - len(animals)
    count = Count(
        COMPLETE if _is_checked(survey) and not _has_gaps(survey) else DRAFT,
        None,
        animals=animals,
        doubted=doubted,
        linked_range=(round(links.low), round(links.high)),
        failed=len(survey.images(schema.FAILED)),
        unvisited=survey.unvisited,
        cautions=(*_cautions(survey, doubted, settings), *strays_in_words(survey)),
        digest=survey.digest(with_checks=True),
    )
    try:
        total, checked = _of_survey(survey, settings)
    except UserError as error:
        return replace(count, problem=str(error))
    return replace(count, total=total, standing=_standing(total, checked))


def count_of_table(table: Counts, settings: EstimateSettings) -> Count:
    """Its counts are taken to be a person's, unless a search of imagery wrote them."""
    path = table.table.path
    if settings.label:
        raise UserError(f"--label needs detections, and {path} holds counts. Give --column.")
    if table.has("initial"):
        if settings.study_area or settings.study_km2:
            raise UserError(f"{path} is an adaptive cluster sample, which takes only --units.")
        design = adaptive_clusters(table, settings)
    else:
        design = _design(sample_of(table, settings), None, settings, str(path))
    total = _total(design, settings)
    by_hand = not (table.searched and "image" in table.rows and table.has("counted"))
    return Count(_standing(total, by_hand), total, failed=design.details.get("failed", 0))


def sample_of(source: Survey | Counts, settings: EstimateSettings) -> Sample:
    """Of the labels and the occasion that are asked for."""
    if isinstance(source, Counts):
        if source.has("initial"):
            raise UserError(
                f"{source.table.path} is an adaptive cluster sample: it has no density."
            )
        return within(sample_of_counts(source, settings), settings.occasion, str(source.table.path))
    surveyed = Surveyed(survey := current(source))
    sample = surveyed.sample(_labelled(surveyed.sightings, settings))
    return within(sample, settings.occasion, survey.name)


def _animals(survey: Survey) -> GeoDataFrame:
    rows = counted_sightings(survey)
    merit = rows["score"].fillna(1) + (rows["status"] == schema.ACCEPTED)
    best = rows.loc[merit.sort_values(ascending=False, kind="stable").index]
    return survey.keyed(best.drop_duplicates("individual").sort_values("individual"))


def _has_gaps(survey: Survey) -> bool:
    return bool(survey.unvisited or survey.images(schema.FAILED))


def _is_checked(survey: Survey) -> bool:
    """Whether a person has judged every box, and looked for more in all that was processed."""
    ticks = survey.coverage["complete"][survey.coverage["state"] == schema.PROCESSED]
    unjudged = (survey.detections["status"] == schema.UNREVIEWED).any()
    return bool(len(ticks) and ticks.all() and not unjudged and not survey.record.selection)


def _standing(total: Total, by_hand: bool) -> str:
    if by_hand and total.estimator == "census" and not total.details["failed"]:
        return COMPLETE
    return CHECKED if by_hand or total.details["audited"] else DRAFT


def _cautions(survey: Survey, doubted: int, settings: EstimateSettings) -> list[str]:
    said, record = [], survey.record
    if doubted:
        said.append(f"Doubted and not counted, as other photos do not bear them out: {doubted:,}.")
    if record.selection:
        said.append(f"That is of the {record.selection:,} selected detections only.")
    said += record.model.left_out_in_words() if record.model else []
    if record.sweep and record.sweep["missed_high"] and survey.audit is None:
        said.append(f"What the fast mode missed is not allowed for. {sweep_in_words(record.sweep)}")
    if len(record.counts or ()) > 1 and not settings.occasion:
        said.append("The occasions may hold the same animals, so they have no common total.")
    return said


def _labelled(rows: pd.DataFrame, settings: EstimateSettings) -> pd.DataFrame:
    asked = set(map(folded, settings.label))
    return rows[rows["label"].map(folded).isin(asked)] if asked else rows


def _of_survey(survey: Survey, settings: EstimateSettings) -> tuple[Total, bool]:
    surveyed, rows = Surveyed(survey), survey.detections
    surveyed.check_overlaps_known(settings.separate)
    known = {*rows["label"], *schema.detected_as(rows)}
    if odd := [name for name in settings.label if folded(name) not in set(map(folded, known))]:
        names = some(sorted(set(rows["label"]))) or "none"
        raise UserError(f"{survey.name} has no {odd[0]!r}. Its labels are: {names}.")

    def sample(of: Surveyed) -> Sample:
        spread = bool(settings.study_area or settings.study_km2 or of.units["failed"].any())
        whole = of.sample(_labelled(of.sightings, settings), spread)
        return within(whole, settings.occasion, survey.name)

    own, checked, audit = sample(surveyed), _is_checked(survey), None
    if settings.audit and survey.audit is not None and not checked:
        draft = Surveyed(auditing.draft_of(survey))
        audit = auditing.Audit.of(surveyed, own, draft, sample(draft))
    design = _design(own, audit, settings, survey.name)
    counts = survey.record.counts or {}
    links = of_occasions(
        [counts[n] for n in counts if n == settings.occasion] or [*counts.values()]
    )
    if links.total and links.high > links.low:
        design = replace(design, estimate=design.estimate * links.over(links.total))
    return _total(design, settings), checked


def _design(
    sample: Sample, audit: auditing.Audit | None, settings: EstimateSettings, source: str
) -> Design:
    """An audit measures the detector's errors, so it corrects the detector's own count."""
    used = audit.draft if audit else sample
    surveyed, study = on_surveyed_ground(used, source), study_of(settings, sample.crs)
    design = in_study_area(used, study, source) if study else surveyed
    if not study and settings.units:
        raise UserError("--units needs the study area too. Give --study-area or --study-km2.")
    if not study and sample.units["stratum"].any():
        raise UserError(
            f"{source} is a stratified sample. Give each stratum's area in --study-area."
        )
    details = {
        "counted": round(float(sample.animals["seen"].sum()), 9),
        "failed": int(sample.units["failed"][sample.ground["unit"].unique()].sum()),
    } | design.details
    result = design.estimate
    if audit:
        detected = surveyed.estimate.total
        rest = result.over(detected) if detected else exactly(1 / details.get("covered", 1))
        details["audit"] = audit.figures() | {"uncorrected_total": result.total}
        result = audit.corrected(detected) * rest
    sure = inside(sample, sample.animals, study) if study else sample.animals
    result = result.at_least(float(sure["confirmed" if audit else "seen"].sum()))
    return replace(design, estimate=result, details=details)


def _total(design: Design, settings: EstimateSettings) -> Total:
    result: Estimate = design.estimate
    quantity = " and ".join(settings.label) or "animals"
    if share := settings.availability:
        result *= log_normal(1 / share, ((settings.availability_se or 0) / share**2) ** 2)
        result = replace(result, low=max(result.low, design.estimate.low))
    else:
        quantity += " visible"
    details = {"audited": "audit" in design.details} | design.details
    figures = {name: round(value, 9) for name, value in result.figures().items()}
    return Total(
        **figures,
        quantity=quantity,
        estimator=design.estimator,
        method=design.method,
        details=details,
    )

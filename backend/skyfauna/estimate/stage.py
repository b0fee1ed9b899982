"""Count a survey or a table. Every Count is made here."""

from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import pandas as pd
from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.errors import UserError
from skyfauna.estimate.clusters import adaptive_clusters
from skyfauna.estimate.designs import Design, within
from skyfauna.estimate.interval import Estimate, log_normal, of_occasions
from skyfauna.estimate.plans import effort_of
from skyfauna.estimate.results import Occasion, ratios_table, results_table
from skyfauna.estimate.sample import (
    Sample,
    Surveyed,
    counted_sightings,
    days_of,
    number_of,
    occasion_called,
    occasion_names,
    sample_of_counts,
    units_of,
)
from skyfauna.estimate.study import Study, study_of
from skyfauna.estimate.totals import Cell, Totals
from skyfauna.events import some
from skyfauna.layers import schema
from skyfauna.layers.counts import Counts
from skyfauna.settings import EstimateSettings
from skyfauna.survey.count import ALL, CHECKED, COMPLETE, DRAFT, Count, Total
from skyfauna.survey.record import sweep_in_words
from skyfauna.survey.review import FROM_REPLAY
from skyfauna.survey.site import site_of
from skyfauna.survey.survey import Survey
from skyfauna.survey.writer import strays_in_words
from skyfauna.text import folded

if TYPE_CHECKING:
    from skyfauna.estimate.checked_windows import Correction

_UNFINISHED = (
    "The check does not correct this count yet: it has too few windows, or was of other ground. "
    "Go on with it in the review workspace."
)

Tables = tuple[pd.DataFrame, pd.DataFrame]


def current(survey: Survey) -> Survey:
    """The survey, linked again if its review has changed since it was linked."""
    from skyfauna.link.stage import is_fresh, linked_again  # slow to import; tables need none of it

    return survey if is_fresh(survey) else linked_again(survey)


def count_of(
    survey: Survey, settings: EstimateSettings = EstimateSettings(), study: Study | None = None
) -> Count:
    """Count a survey. If no estimator fits it, the Count has animals and a `problem`, but no total.

    The study area is that of the settings, or else `study`, or else the survey's own.
    """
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
        played=bool((survey.review.rows["origin"] == FROM_REPLAY).any()),
    )
    try:
        counter = _Counter(survey, settings, study)
        count = replace(count, tabulate=counter.tables)
        total, standing = counter.total()
    except UserError as error:
        return replace(count, problem=str(error))
    unfinished = (_UNFINISHED,) if standing == DRAFT and counter.is_under_way else ()
    return replace(count, total=total, standing=standing, cautions=count.cautions + unfinished)


def count_of_table(table: Counts, settings: EstimateSettings) -> Count:
    """Count a table. Its counts are taken to be a person's, unless a search wrote them."""
    source = str(table.table.path)
    labels = {folded(name): name for name in sorted(set(table.labels()) - {""})}
    if (settings.label or settings.ratio) and (not labels or table.has("initial")):
        raise UserError(
            f"--label and --ratio need a column species, class or label in {source}, and a sample "
            "that is not adaptive. If each class has a column of its own, leave them out, and "
            "estimate each with --column."
        )
    cell = Cell(None, _asked(settings, labels, source))
    shown = {key: name for key, name in labels.items() if key in (cell.labels or labels)}
    pooled = f"The total adds up {some([*labels.values()])}. --label or --table gives each."
    cautions = (pooled,) if len(labels) > 1 and not cell.labels else ()
    by_hand = not (table.searched and "image" in table.rows and table.has("counted"))
    if table.has("initial"):
        if settings.study_area or settings.study_km2:
            raise UserError(f"{source} is an adaptive cluster sample, which takes only --units.")
        total = _total(adaptive_clusters(table, settings), settings)
        problem = f"{source} is an adaptive cluster sample, which has one total and no table."
        return Count(CHECKED, total, problem, cautions=cautions)
    sample = sample_of_counts(table, settings)
    study = _study(settings, sample.crs)

    asked = settings.occasion and occasion_called(settings.occasion, days_of(table))

    @cache
    def occasion(name: str | None) -> Occasion:
        totals = Totals(sample, name, study, source)
        return _occasion(name or "1", totals, None, by_hand, settings)

    def tables() -> Tables:
        each = [*map(occasion, [asked] if asked else occasions_of(table))]
        return results_table(each, shown, cell.labels), ratios_table(each, settings.ratio, labels)

    try:
        own = occasion(asked)
    except UserError as error:  # several occasions have no common total, but they have a table
        return Count(DRAFT, None, str(error), tabulate=tables)
    design = replace(own.totals.design(cell), estimate=own.visible(cell))
    total, failed = _total(design, settings), design.details["failed"]
    return Count(own.standing, total, failed=failed, cautions=cautions, tabulate=tables)


def _asked(settings: EstimateSettings, labels: dict[str, str], source: str) -> tuple[str, ...]:
    """The folded labels to count. `labels` maps the available folded names to their spelling."""
    if odd := [name for name in settings.label if folded(name) not in labels]:
        known = some(sorted(labels.values())) or "none"
        raise UserError(f"{source} has no {odd[0]!r}. Its labels are: {known}.")
    return tuple(sorted(set(map(folded, settings.label))))


def occasions_of(source: Survey | Counts) -> list[str]:
    """The occasions' names, in time order or as a table lists them."""
    if isinstance(source, Counts):
        return list(days_of(source))
    return list(occasion_names(source, units_of(source)).values())


def sample_of(source: Survey | Counts, settings: EstimateSettings) -> Sample:
    """The sample for the requested labels and occasion."""
    if isinstance(source, Counts):
        if source.has("initial"):
            raise UserError(
                f"{source.table.path} is an adaptive cluster sample: it has no density."
            )
        sample, name = sample_of_counts(source, settings), str(source.table.path)
        occasion = settings.occasion and occasion_called(settings.occasion, days_of(source))
    else:
        surveyed = Surveyed(survey := current(source))
        sample, name = surveyed.sample(), survey.name
        occasion = _numbered(settings.occasion, surveyed)
    cell = Cell(None, tuple(map(folded, settings.label)))
    return within(replace(sample, animals=cell.labelled(sample.animals)), occasion, name)


def _animals(survey: Survey) -> GeoDataFrame:
    rows = counted_sightings(survey)
    merit = rows["score"].fillna(1) + (rows["status"] == schema.ACCEPTED)
    best = rows.loc[merit.sort_values(ascending=False, kind="stable").index]
    return survey.keyed(best.drop_duplicates("individual").sort_values("individual"))


def _has_gaps(survey: Survey) -> bool:
    return bool(survey.unvisited or survey.images(schema.FAILED))


def _is_checked(survey: Survey, images: pd.Series | None = None) -> bool:
    """Whether a person has judged every box, and looked for more in all that was processed."""
    rows, coverage = (
        one if images is None else one[one["image"].isin(images)]
        for one in (survey.detections, survey.coverage)
    )
    ticks = coverage["complete"][coverage["state"] == schema.PROCESSED]
    unjudged = (rows["status"] == schema.UNREVIEWED).any()
    return bool(len(ticks) and ticks.all() and not unjudged and not survey.record.selection)


def _cautions(survey: Survey, doubted: int, settings: EstimateSettings) -> list[str]:
    said, record = [], survey.record
    if doubted:
        said.append(f"Not counted, as overlapping photos do not confirm them: {doubted:,}.")
    if record.selection:
        said.append(f"That is of the {record.selection:,} selected detections only.")
    said += record.model.left_out_in_words() if record.model else []
    if record.sweep and record.sweep["missed_high"] and survey.audit is None:
        said.append(f"What the fast mode missed is not allowed for. {sweep_in_words(record.sweep)}")
    if len(record.counts or ()) > 1 and not settings.occasion:
        said.append("The occasions may hold the same animals, so they have no common total.")
    return said


class _Counter:
    """A linked survey's totals, for any occasion, section and label.

    The study area and the availability are those that the survey keeps, unless others are given.
    """

    def __init__(self, survey: Survey, settings: EstimateSettings, study: Study | None) -> None:
        from skyfauna.estimate.checked_windows import Evidence  # it imports the linker

        if (site := site_of(survey)).availability and not settings.availability:
            share, error = site.availability
            settings = replace(settings, availability=share, availability_se=error)
        self._surveyed, self._settings = Surveyed(survey), settings
        self._evidence = Evidence(self._surveyed)
        plan = self._evidence.rounds[0].plan if self._evidence.rounds else None
        self._effort = effort_of(survey)
        self.is_under_way = bool(plan and settings.audit and self._effort)
        self._surveyed.check_overlaps_known(settings.separate or bool(plan and plan.separate))
        rows = survey.detections
        names = sorted({*schema.detected_as(rows)}) + sorted({*rows["label"]})
        self._labels = {folded(name): name for name in names}
        self._asked = _asked(settings, self._labels, survey.name)
        if not study and (stored := site.sections or (plan and plan.study)):
            study = Study.restored(stored, survey.coverage)
        self._study = _study(settings, self._surveyed.crs, study)
        self._correction = cache(partial(self._evidence.correction, study=self._study))

    def _occasion(self, number: str | None, spread: bool) -> "tuple[Occasion, Correction | None]":
        surveyed, settings = self._surveyed, self._settings
        totals = Totals.of(surveyed, number, self._study, spread)
        by_hand = _is_checked(surveyed.survey, surveyed.units["image"][totals.own])
        if by_hand:
            totals.reconcile(surveyed)
        correction = self._correction(number) if settings.audit and not by_hand else None
        name = occasion_names(surveyed.survey, surveyed.units).get(number or "", ALL)
        return _occasion(name, totals, correction, by_hand, settings), correction

    def total(self) -> tuple[Total, str]:
        """The total for the requested occasion and labels, and its standing."""
        number, cell = _numbered(self._settings.occasion, self._surveyed), Cell(None, self._asked)
        own, correction = self._occasion(number, spread=False)
        design = own.totals.design(cell)
        details = dict(design.details)
        if correction:
            before = correction.draft.totals.design(cell).estimate.total
            details["audit"] = correction.figures | {"uncorrected_total": before}
        if self._effort:
            details["effort"] = self._effort
        design = replace(design, estimate=own.visible(cell), details=details)
        return _total(design, self._settings), own.standing

    def tables(self) -> Tables:
        surveyed, settings = self._surveyed, self._settings
        numbers = list(occasion_names(surveyed.survey, surveyed.units))
        asked = [_numbered(settings.occasion, surveyed)] if settings.occasion else numbers
        occasions = [self._occasion(number, spread=True)[0] for number in asked]
        rows = surveyed.survey.detections
        used = self._asked or {*map(folded, set(rows["label"][rows["status"] != schema.REJECTED]))}
        labels = {key: name for key, name in sorted(self._labels.items()) if key in used}
        return (
            results_table(occasions, labels, self._asked),
            ratios_table(occasions, settings.ratio, self._labels),
        )


def _numbered(occasion: str | None, surveyed: Surveyed) -> str | None:
    """The number of the requested occasion, or of the only one."""
    names = occasion_names(surveyed.survey, surveyed.units)
    if not occasion:
        return next(iter(names)) if len(names) == 1 else None
    return number_of(occasion, names)


def _study(
    settings: EstimateSettings, crs: CRS | None, default: Study | None = None
) -> Study | None:
    if not (study := study_of(settings, crs, default)) and settings.units:
        raise UserError("--units needs the study area too. Give --study-area or --study-km2.")
    return study


def _occasion(
    name: str,
    totals: Totals,
    correction: "Correction | None",
    by_hand: bool,
    settings: EstimateSettings,
) -> Occasion:
    def visible(cell: Cell) -> Estimate:
        if correction:
            return totals.at_least(correction.of(cell), cell, "confirmed")
        return totals.at_least(totals.design(cell).estimate, cell, "seen")

    design = totals.design(Cell())
    whole = design.estimator == "census" and not design.details["failed"]
    standing = CHECKED if by_hand or correction else DRAFT
    if whole and (by_hand or (correction and correction.is_census)):
        standing = COMPLETE
    return Occasion(name, totals, standing, cache(visible), partial(_present, settings))


def _present(settings: EstimateSettings, visible: Estimate) -> Estimate:
    """Correct an estimate of visible animals for availability."""
    if not (share := settings.availability):
        return visible
    result = visible * log_normal(1 / share, ((settings.availability_se or 0) / share**2) ** 2)
    return replace(result, low=max(result.low, visible.low))


def _total(design: Design, settings: EstimateSettings) -> Total:
    figures = _present(settings, design.estimate).figures()
    quantity = " and ".join(settings.label) or "animals"
    return Total(
        **{name: round(value, 9) for name, value in figures.items()},
        quantity=quantity if settings.availability else f"{quantity} visible",
        estimator=design.estimator,
        method=design.method,
        details={"audited": "audit" in design.details} | design.details,
    )

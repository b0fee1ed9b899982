"""The estimate and audit commands."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from skyfauna import __version__
from skyfauna.api.finished import digest_of, finished
from skyfauna.api.results import Result, counted, save
from skyfauna.errors import UserError
from skyfauna.estimate import auditing
from skyfauna.estimate.clusters import adaptive_clusters
from skyfauna.estimate.density import density_layer
from skyfauna.estimate.designs import Total, in_study_area, on_surveyed_ground, within
from skyfauna.estimate.estimators import audited
from skyfauna.estimate.interval import Estimate, exactly, log_normal, of_occasions
from skyfauna.estimate.sample import Sample, Surveyed, sample_of_counts
from skyfauna.estimate.study import study_of
from skyfauna.events import QUIET, Reporter, some
from skyfauna.files import Location
from skyfauna.layers import schema
from skyfauna.layers.audits import with_audit
from skyfauna.layers.counts import read_counts
from skyfauna.layers.reading import Layers, Source, read_detections
from skyfauna.layers.reviews import reviews_at, with_reviews
from skyfauna.layers.writing import check_layers_output, layers_at
from skyfauna.outputs import check_output, replacing
from skyfauna.report.methods import sweep_in_words
from skyfauna.settings import AuditSettings, EstimateSettings

_Audit = tuple[Any, Any, Any]
"""For each audited image: found, true, and its chance of being audited."""


def estimate(
    counts: Location,
    output: Location | None = None,
    density: Location | None = None,
    estimating: EstimateSettings = EstimateSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """A total with its interval, by the estimator that fits how the counts were gathered."""
    path, source = Source.of(counts).path, str(counts)
    if density and set(layers_at(Path(density))) - {"density"}:
        raise UserError(f"{density} holds other layers, which would be lost. Choose another name.")
    if output:
        check_output(Path(output), [path, estimating.study_area, density], (".json",))
    if density:
        check_layers_output(Path(density), [path, estimating.study_area])
    sample, audit, made_from = None, None, None
    if "detections" in layers_at(path):
        layers = finished(counts if Source.of(counts).selection else path, reporter)
        sample, audit = _from_detections(_surveyed(layers, str(path)), estimating, source)
        made_from = digest_of(layers)
        if not audit and (sweep := layers.record.get("sweep")) and sweep["missed_high"]:
            reporter.warning(
                f"What the fast mode missed is not allowed for. {sweep_in_words(sweep)}"
            )
    elif estimating.label:
        raise UserError(f"--label needs detections, and {path} holds counts. Give --column.")
    elif (table := read_counts(counts, estimating.column)).has("initial"):
        if density or estimating.study_area or estimating.study_km2:
            raise UserError(f"{path} is an adaptive cluster sample, which takes only --units.")
        total = adaptive_clusters(table, estimating)
    else:
        sample = sample_of_counts(table, bool(estimating.column))
    if sample:
        sample = within(sample, estimating.occasion, source)
        total = _total(sample, audit, estimating, source, reporter)

    result, figures = _figures(total, audit is not None, estimating)
    shown = []
    if density and sample:
        grid = density_layer(sample, estimating.cell, source)
        shown = save(Layers({"density": grid}, {"estimate": estimating.record()}), Path(density))
    if output:
        record = {
            "input": path.name,
            "settings": estimating.record(),
            "version": __version__,
            "input_digest": made_from,
        }
        with replacing(Path(output)) as scratch:
            scratch.write_text(json.dumps(figures | record, indent=2) + "\n", encoding="utf-8")
    figures["density"] = density and str(Path(density).absolute())
    return Result(_summary(result, figures), figures, Path(output) if output else None, shown)


def estimate_of_layers(layers: Layers, source: str, reporter: Reporter) -> dict[str, Any]:
    """The figures that `estimate` gives with its defaults."""
    settings = EstimateSettings()
    sample, audit = _from_detections(_surveyed(layers, source), settings, source)
    total = _total(within(sample, None, source), audit, settings, source, reporter)
    return _figures(total, audit is not None, settings)[1]


def _figures(
    total: Total, audited: bool, settings: EstimateSettings
) -> tuple[Estimate, dict[str, Any]]:
    result, quantity = total.estimate, "animals visible"
    if share := settings.availability:
        result *= log_normal(1 / share, ((settings.availability_se or 0) / share**2) ** 2)
        result, quantity = replace(result, low=max(result.low, total.estimate.low)), "animals"
    named = {"estimator": total.estimator, "method": total.method, "quantity": quantity}
    return result, result.figures() | named | {"audited": audited} | total.details


def audit(
    detections: Location,
    output: Location,
    sampling: AuditSettings = AuditSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Copy a survey, with a random sample of its images to be checked in full."""
    output, path = Path(output), Source.of(detections).path
    check_layers_output(output, [path], (".gpkg",))
    layers = with_reviews(_surveyed(read_detections(path), str(path)), reviews_at(output))
    surveyed = Surveyed(layers, str(path))
    drawn = auditing.draw(surveyed, _taught_on(layers), sampling.size, sampling.seed)
    if drawn.empty:
        raise UserError(f"{path} has no processed image that was not used for teaching.")
    empty = int((drawn["found"] == 0).sum())
    summary = [
        f"Drew {counted(len(drawn), 'image')} to audit, {empty:,} of them with no detections.",
        "In each, accept or reject every detection and draw every missed animal. Then tick "
        "complete in the audit layer, and run estimate.",
    ]
    return Result(summary, {"images": len(drawn)}, output, save(with_audit(layers, drawn), output))


def _surveyed(layers: Layers, source: str) -> Layers:
    if "coverage" not in layers.frames:
        raise UserError(
            f"{source} has no coverage layer, so which images were looked at is unknown."
        )
    if layers.record.get("selection"):
        raise UserError(
            f"{source} is a selection of detections, so the rest of its ground would seem empty. "
            "Use the whole layer, with a study area."
        )
    return layers


def _taught_on(layers: Layers) -> auditing.TaughtOn:
    return dict(layers.record.get("model", {}).get("taught_on", {}))


def _from_detections(
    layers: Layers, settings: EstimateSettings, source: str
) -> tuple[Sample, _Audit | None]:
    surveyed = Surveyed(layers, source)
    surveyed.check_overlaps_known(settings.separate, source)
    rows, units = surveyed.sightings, surveyed.units

    def is_asked(labels: pd.Series) -> pd.Series:
        asked = (settings.label or "").strip().casefold()
        return labels.str.casefold() == asked if settings.label else labels.notna()

    # A person may have changed a label since the detector gave it.
    now, first = (
        is_asked(rows["label"]),
        is_asked(rows.get("detected_as", rows["label"]).fillna(rows["label"])),
    )
    if settings.label and not (now | first).any():
        known = some(sorted(set(rows["label"]))) or "none"
        raise UserError(f"{source} has no {settings.label!r}. Its labels are: {known}.")
    if settings.audit and (drawn := layers.frames.get("audit")) is not None:
        occasion = (settings.occasion or "all").strip().casefold()
        asked = (units["occasion"] == occasion).to_numpy()[rows["unit"]] | (occasion == "all")
        rows = rows.assign(
            detected=asked & first & rows["score"].notna(),
            present=asked & now & (rows["status"] == schema.ACCEPTED),
        )
        found, true = auditing.findings(surveyed, rows, drawn, _taught_on(layers), source)
        # The audit measures the detector's errors, so it corrects the detector's own count.
        sample = surveyed.sample(rows[rows["detected"]], linked=False)
        return sample, (found, true, drawn["inclusion"].to_numpy())
    rows = rows[rows["status"] != schema.REJECTED]
    whole = (units["seen"] | units["failed"]).all()
    linked = whole and "individuals" in layers.frames and "individual" in rows
    if not linked:
        return surveyed.sample(rows[now[rows.index]], linked=False), None
    # An animal has one label, whatever each of its sightings was called.
    animals = layers.frames["individuals"]
    animals = animals[animals["counted"].astype(bool) & is_asked(animals["label"])]
    sample = surveyed.sample(rows[rows["individual"].isin(animals["individual"])], linked=True)
    counts = layers.record.get("counts", {})
    asked = [counts[settings.occasion]] if settings.occasion in counts else [*counts.values()]
    whole_count = of_occasions(asked)
    links = whole_count.over(whole_count.total) if whole_count.total else None
    return replace(sample, links=links), None


def _total(
    sample: Sample,
    audit: _Audit | None,
    settings: EstimateSettings,
    source: str,
    reporter: Reporter,
) -> Total:
    surveyed, study = on_surveyed_ground(sample, source), study_of(settings, sample.crs)
    total = in_study_area(sample, study, source) if study else surveyed
    if not study and settings.units:
        raise UserError("--units needs the study area too. Give --study-area or --study-km2.")
    if not study and sample.units["stratum"].any():
        raise UserError(
            f"{source} is a stratified sample. Give each stratum's area in --study-area."
        )
    if failed := int(sample.units["failed"][sample.ground["unit"].unique()].sum()):
        reporter.warning(
            f"{counted(failed, 'image')} had no count. Ground that only they show is taken to be "
            "like the rest where its extent is known, and is left out where it is not."
        )
    details = {"counted": float(sample.animals["count"].sum()), "failed": failed} | total.details
    result = total.estimate
    if sample.links and sample.links.high > sample.links.low:
        result = result * sample.links
    if audit:
        detected = surveyed.estimate.total
        true = audited(detected, *audit)
        rest = result.over(detected) if detected else exactly(1 / details.get("covered", 1))
        result = true * rest
        details["audit"] = {
            "images": len(audit[0]),
            "found": float(audit[0].sum()),
            "true": float(audit[1].sum()),
            "uncorrected_total": total.estimate.total,
        }
    return replace(total, estimate=result, details=details)


def _summary(result: Estimate, figures: dict[str, Any]) -> list[str]:
    where = "in the study area" if "study_km2" in figures else "on the ground that was surveyed"
    spread = f" (95% interval {result.low:,.0f} to {result.high:,.0f}; SE {result.se:,.1f})"
    spread = spread if result.high > result.low else ""
    summary = [
        f"{result.total:,.0f} {figures['quantity']} {where}{spread}.",
        f"Method: {figures['method']}.",
    ]
    if audit := figures.get("audit"):
        summary.append(
            f"Corrected from {audit['uncorrected_total']:,.0f} by an audit of "
            f"{counted(audit['images'], 'image')}."
        )
    else:
        summary.append("With no audit, false and missed detections are not allowed for.")
    return summary

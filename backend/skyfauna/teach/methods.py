"""`teach`: a model fitted to a few labels, by the method that the user chose."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.encoder import ENCODER
from skyfauna.detect.folder import Description, read_description, taught_on
from skyfauna.detect.kinds import KINDS
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.probe import PROBE_WEIGHTS, text_model
from skyfauna.detect.runner import Runner
from skyfauna.detect.spotter import IMAGENET, SPOTTER_CALIBRATION, SPOTTER_WEIGHTS, starting_weights
from skyfauna.detect.verifier import VERIFIER_WEIGHTS
from skyfauna.events import Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.hub import fetch, registry
from skyfauna.settings import LabelSettings, TeachSettings
from skyfauna.species import species_to_find
from skyfauna.survey.record import as_surveyed
from skyfauna.teach.assessment import Outcome, Taught, counting_threshold
from skyfauna.teach.comparison import Comparison
from skyfauna.teach.examples import read_training_set
from skyfauna.teach.model_folder import check_model_output, save_model
from skyfauna.teach.patches import TrainingSet
from skyfauna.teach.probe_fit import read_candidates

# All are guesses.
_PROBE_TIME_ALONE = 0.7  # share of the time for reading a probe's features, with no spotter to fit
_PROBE_TIME_WITH_SPOTTER = 0.25  # and with one
_ZOOM_TOLERANCE = 1.6  # within this factor of the default zoom, use that, as it may be cached
_UNLABELLED_IMAGES = 8  # per reviewed survey. Few, because each must be decoded

_MIRROR_IMAGES = 7  # a square's flips and quarter turns, besides the original


def teach_into(
    folder: Path,
    labels: Sequence[Location],
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> Findings:
    started = time.monotonic()
    check_model_output(folder)
    data = read_training_set(labels, labelling, _UNLABELLED_IMAGES, reporter)
    waited, asked = time.monotonic(), KINDS.get(teaching.method)
    files = asked.weights if asked else (SPOTTER_WEIGHTS, PROBE_WEIGHTS)
    start = starting_weights(teaching.start, reporter) if SPOTTER_WEIGHTS in files else None
    adapting = start and not asked and start.with_name(VERIFIER_WEIGHTS).exists()
    if probing := PROBE_WEIGHTS in files:
        fetch(ENCODER if adapting else OwlVit.kind, reporter)
    deadline = started + teaching.seconds + time.monotonic() - waited
    if start and adapting:
        from skyfauna.teach.adaptation import Adaptation

        adaptation = Adaptation(data, start.parent, labelling.device, labelling.seed, reporter)
        taught, first = adaptation.run(deadline), read_description(start.parent)
        description = replace(
            first, classes=data.classes, length_px=data.length_px, gsd_m=data.gsd_m
        )
    else:
        taught, description = _fitted(data, start, probing, deadline, teaching, labelling, reporter)

    outcome, threshold = taught.outcome, description.threshold
    expected = {"its labels": outcome.at(threshold)} if outcome.animals else {}
    animals = sum(len(one.boxes) for one in data.examples)
    complete = sum(one.complete for one in data.examples)
    history = [
        f"Taught a model ({description.kind}) from {counted(animals, 'animal')} of about "
        f"{data.length_px:.0f} pixels in {counted(len(data.examples), 'image')}, {complete} of "
        "them complete.",
        *_held_out(taught, threshold),
    ]
    learnt_from = taught_on(teaching.start) | data.taught_on()
    save_model(folder, replace(description, expected=expected), taught.write, history, learnt_from)
    figures = {
        "kind": description.kind,
        "threshold": threshold,
        "ap": outcome.average_precision,
        "expected": expected,
        "size_px": data.length_px,
    }
    return history, figures


def _held_out(taught: Taught, threshold: float) -> list[str]:
    """Sentences on the held-out results. They give no AP, which would be optimistic here.

    The held-out animals come from the same images as those used for training.
    """

    def summary(outcome: Outcome) -> str:
        right = outcome.right[outcome.boxes.scores >= threshold]
        return f"{right.sum():,} and made {counted(int((~right).sum()), 'known mistake')}"

    if not taught.outcome.animals:
        return []
    before = f" Before teaching, it found {summary(taught.before)}." if taught.before else ""
    held_out = counted(taught.outcome.animals, "held-out animal")
    return [
        f"Of {held_out}, it found {summary(taught.outcome)}.{before}",
        "It will do less well on other images. An audit measures by how much.",
    ]


def _fitted(
    data: TrainingSet,
    start: Path | None,
    probing: bool,
    deadline: float,
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> tuple[Taught, Description]:
    """Fit a spotter if there are weights to `start` from, a probe if `probing`, or both."""
    # A survey that was detected with the text model has left its boxes in the cache.
    by_text = data.survey.get("model") == OwlVit.kind and not teaching.find
    cached = data.survey if by_text else {}
    rng, base, candidates = np.random.default_rng(labelling.seed), _base(data, cached, teaching), []
    if probing:
        settings, detector = as_surveyed(cached), text_model(base, labelling.device, reporter)
        detector.needs_features = True
        share, mirrors = (
            (_PROBE_TIME_WITH_SPOTTER, _MIRROR_IMAGES) if start else (_PROBE_TIME_ALONE, 0)
        )
        with closing(ResultCache(settings.cache_mb, reporter)) as cache:
            runner = Runner(detector, settings, cache)
            candidates = read_candidates(
                data.examples, runner, teaching.seconds * share, mirrors, rng, reporter
            )
    comparison = Comparison(data, candidates, reporter)
    if start is None:
        taught = comparison.probe_alone()
    else:
        from skyfauna.teach.trainer import Trainer

        trainer = Trainer(len(data.classes), start, labelling.device, labelling.seed)
        asked = KINDS.get(teaching.method)
        taught = comparison.with_spotter(trainer, asked, teaching.start == IMAGENET, deadline, rng)
    alone = PROBE_WEIGHTS not in taught.kind.weights
    fit = taught.outcome.calibration(SPOTTER_CALIBRATION if alone else (1.0, 0.0))
    taught = replace(taught, outcome=taught.outcome.calibrated(fit))
    threshold, sizes = counting_threshold([taught.outcome]), (data.length_px, data.gsd_m)
    return taught, Description(
        taught.kind.kind, data.classes, *sizes, threshold, fit, base=None if alone else base
    )


def _base(data: TrainingSet, cached: dict[str, Any], teaching: TeachSettings) -> dict[str, Any]:
    """The text model's prompt and zoom: the survey's own, if its boxes are `cached`."""
    entry = registry()[OwlVit.kind]
    default_zoom = entry["pixel_scale"]
    if cached:
        species = species_to_find(cached["find"], cached["length"])
        return {"species": [*map(asdict, species)], "pixel_scale": default_zoom, "knows_size": True}
    labels = Counter(np.concatenate([one.labels for one in data.examples]).tolist())
    lengths = [data.length_px * data.gsd_m] if data.gsd_m else []
    name = teaching.find or data.classes[labels.most_common(1)[0][0]]
    one = species_to_find([name], lengths)[0]
    one = replace(one, looks_like=one.looks_like or ("slug", "animal"))
    zoom = min(entry["animal_px"] / data.length_px, OwlVit.useful_zoom)
    zoom = default_zoom if 1 / _ZOOM_TOLERANCE < zoom / default_zoom < _ZOOM_TOLERANCE else zoom
    return {"species": [asdict(one)], "pixel_scale": zoom, "knows_size": bool(lengths)}

"""A model from a few labels, by the method that is asked for."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.folder import Description, read_description, taught_on
from skyfauna.detect.kinds import KINDS
from skyfauna.detect.owlvit import OwlVit
from skyfauna.detect.probe import PROBE_WEIGHTS, text_model
from skyfauna.detect.runner import Runner
from skyfauna.detect.spotter import IMAGENET, SPOTTER_CALIBRATION, SPOTTER_WEIGHTS, starting_weights
from skyfauna.detect.verifier import ENCODER, VERIFIER_WEIGHTS
from skyfauna.events import Findings, Reporter, counted
from skyfauna.files import Location
from skyfauna.hub import fetch, registry
from skyfauna.settings import LabelSettings, TeachSettings
from skyfauna.species import species_to_find
from skyfauna.survey.record import as_surveyed
from skyfauna.teach.assessment import Outcome, Taught, counting_threshold
from skyfauna.teach.comparison import Comparison
from skyfauna.teach.examples import lesson_of
from skyfauna.teach.model_folder import check_model_output, save_model
from skyfauna.teach.patches import Lesson
from skyfauna.teach.probe_fit import sight

_PROBE_ALONE, _PROBE_SHARE = 0.7, 0.25  # of the time, without a spotter to fit and with one
_MIRROR_IMAGES = 7
_NEAR_ENOUGH = 1.6
_UNLABELLED_IMAGES = 8  # of a reviewed survey. Each must be decoded


def teach_into(
    folder: Path,
    labels: Sequence[Location],
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> Findings:
    started = time.monotonic()
    check_model_output(folder)
    lesson = lesson_of(labels, labelling, _UNLABELLED_IMAGES, reporter)
    waited, asked = time.monotonic(), KINDS.get(teaching.method)
    files = asked.weights if asked else (SPOTTER_WEIGHTS, PROBE_WEIGHTS)
    start = starting_weights(teaching.start, reporter) if SPOTTER_WEIGHTS in files else None
    adapting = start and not asked and start.with_name(VERIFIER_WEIGHTS).exists()
    if probing := PROBE_WEIGHTS in files:
        fetch(ENCODER if adapting else OwlVit.kind, reporter)
    deadline = started + teaching.seconds + time.monotonic() - waited
    if start and adapting:
        from skyfauna.teach.adaptation import Adaptation

        course = Adaptation(lesson, start.parent, labelling.device, labelling.seed, reporter)
        taught, first = course.run(deadline), read_description(start.parent)
        description = replace(
            first, classes=lesson.classes, length_px=lesson.length_px, gsd_m=lesson.gsd_m
        )
    else:
        taught, description = _fitted(
            lesson, start, probing, deadline, teaching, labelling, reporter
        )

    outcome, threshold = taught.outcome, description.threshold
    expected = {"its labels": outcome.at(threshold)} if outcome.animals else {}
    animals = sum(len(one.boxes) for one in lesson.examples)
    complete = sum(one.complete for one in lesson.examples)
    history = [
        f"Taught a model ({description.kind}) from {counted(animals, 'animal')} of about "
        f"{lesson.length_px:.0f} pixels in {counted(len(lesson.examples), 'image')}, {complete} of "
        "them complete.",
        *_held_out(taught, threshold),
    ]
    learnt_from = taught_on(teaching.start) | lesson.taught_on()
    save_model(folder, replace(description, expected=expected), taught.write, history, learnt_from)
    figures = {
        "kind": description.kind,
        "threshold": threshold,
        "ap": outcome.average_precision,
        "expected": expected,
        "size_px": lesson.length_px,
    }
    return history, figures


def _held_out(taught: Taught, threshold: float) -> list[str]:
    """No AP is promised: these animals stand beside the ones that it learnt from."""

    def tally(outcome: Outcome) -> str:
        right = outcome.right[outcome.boxes.scores >= threshold]
        return f"{right.sum():,} and made {counted(int((~right).sum()), 'known mistake')}"

    if not taught.outcome.animals:
        return []
    before = f" Before teaching, it found {tally(taught.before)}." if taught.before else ""
    held_out = counted(taught.outcome.animals, "held-out animal")
    return [
        f"Of {held_out}, it found {tally(taught.outcome)}.{before}",
        "It will do less well on other images. An audit measures by how much.",
    ]


def _fitted(
    lesson: Lesson,
    start: Path | None,
    probing: bool,
    deadline: float,
    teaching: TeachSettings,
    labelling: LabelSettings,
    reporter: Reporter,
) -> tuple[Taught, Description]:
    """A spotter if it has weights to `start` from, a probe if it is `probing`, or both."""
    # A reviewed survey by the text model has left its boxes in the cache.
    by_text = lesson.survey.get("model") == OwlVit.kind and not teaching.find
    cached = lesson.survey if by_text else {}
    rng, base, sighted = np.random.default_rng(labelling.seed), _base(lesson, cached, teaching), []
    if probing:
        settings, detector = as_surveyed(cached), text_model(base, labelling.device, reporter)
        detector.needs_features = True
        share, turns = (_PROBE_SHARE, _MIRROR_IMAGES) if start else (_PROBE_ALONE, 0)
        with closing(ResultCache(settings.cache_mb, reporter)) as cache:
            runner = Runner(detector, settings, cache)
            sighted = sight(lesson.examples, runner, teaching.seconds * share, turns, rng, reporter)
    course = Comparison(lesson, sighted, reporter)
    if start is None:
        taught = course.probe_alone()
    else:
        from skyfauna.teach.trainer import Trainer

        trainer = Trainer(len(lesson.classes), start, labelling.device, labelling.seed)
        asked = KINDS.get(teaching.method)
        taught = course.with_spotter(trainer, asked, teaching.start == IMAGENET, deadline, rng)
    alone = PROBE_WEIGHTS not in taught.kind.weights
    fit = taught.outcome.calibration(SPOTTER_CALIBRATION if alone else (1.0, 0.0))
    taught = replace(taught, outcome=taught.outcome.calibrated(fit))
    threshold, sizes = counting_threshold([taught.outcome]), (lesson.length_px, lesson.gsd_m)
    return taught, Description(
        taught.kind.kind, lesson.classes, *sizes, threshold, fit, base=None if alone else base
    )


def _base(lesson: Lesson, cached: dict[str, Any], teaching: TeachSettings) -> dict[str, Any]:
    """How to ask the text model for boxes. As the survey did, if its boxes are `cached`."""
    entry = registry()[OwlVit.kind]
    usual = entry["pixel_scale"]
    if cached:
        species = species_to_find(cached["find"], cached["length"])
        return {"species": [*map(asdict, species)], "pixel_scale": usual, "knows_size": True}
    labels = Counter(np.concatenate([one.labels for one in lesson.examples]).tolist())
    lengths = [lesson.length_px * lesson.gsd_m] if lesson.gsd_m else []
    name = teaching.find or lesson.classes[labels.most_common(1)[0][0]]
    one = species_to_find([name], lengths)[0]
    one = replace(one, looks_like=one.looks_like or ("slug", "animal"))
    zoom = min(entry["animal_px"] / lesson.length_px, OwlVit.useful_zoom)
    zoom = usual if 1 / _NEAR_ENOUGH < zoom / usual < _NEAR_ENOUGH else zoom  # which may be cached
    return {"species": [asdict(one)], "pixel_scale": zoom, "knows_size": bool(lengths)}

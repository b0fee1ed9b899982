"""Setting up a detector's run, which the detect, search, survey and audit commands share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from operator import attrgetter

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.cluster import cluster_at
from skyfauna.detect.kinds import load_detector
from skyfauna.detect.outcomes import Work
from skyfauna.detect.runner import Runner
from skyfauna.detect.scanner import Scanner
from skyfauna.detect.screen_trial import tried_level
from skyfauna.events import Reporter
from skyfauna.intake.animal_size import measured_scale
from skyfauna.intake.imagery import open_imagery, tiles_joined
from skyfauna.intake.run import Run, check_georeference, with_reviewed_threshold
from skyfauna.settings import DetectSettings, FootprintSettings
from skyfauna.survey.reader import Surveyish
from skyfauna.survey.review import Review


@contextmanager
def prepared_run(
    inputs: Sequence[Surveyish],
    detection: DetectSettings,
    placement: FootprintSettings,
    reporter: Reporter,
    review: Review,
    share: float = 1.0,
) -> Iterator[Run]:
    """Open the model, the cache and the imagery, and measure the animals to choose the zoom.

    The `Run` that it yields plans the tiles, infers and merges. Verdicts in the `review` of an
    earlier run may change the threshold. `share` is how much of the imagery will be searched.
    """
    detector = load_detector(detection, reporter)
    with ExitStack() as stack:
        cache = stack.enter_context(
            closing(ResultCache(detection.cache_mb, reporter, detection.cache))
        )
        inference_for: Callable[[Runner], Work] = attrgetter("outcomes")
        if detection.scheduler:
            inference_for = stack.enter_context(cluster_at(detection.scheduler, reporter)).work
        runner = Runner(detector, detection, cache)
        imagery = open_imagery(tiles_joined(inputs, reporter), detection, placement, reporter)
        check_georeference(imagery, runner, reporter)
        scale, runner.exemplars, sizes = measured_scale(imagery.images, runner, reporter)
        if detector.follows_verdicts and detection.threshold is None:
            runner = with_reviewed_threshold(review, imagery.images, runner, scale, reporter)
        scanner = Scanner(runner, scale, inference_for(runner))
        if (level := tried_level(imagery.images, scanner, share, reporter)) is not None:
            scanner = Scanner(runner := runner.screened(level), scale, inference_for(runner))
        yield Run(scanner, imagery, detection, placement, sizes, reporter)

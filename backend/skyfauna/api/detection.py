"""One run of a detector over some imagery: the part that detect, search and survey share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from operator import attrgetter

from skyfauna.detect.cache import ResultCache
from skyfauna.detect.cluster import cluster_at
from skyfauna.detect.kinds import load_detector
from skyfauna.detect.outcomes import Work
from skyfauna.detect.runner import Runner
from skyfauna.detect.scanner import Scanner
from skyfauna.events import Reporter
from skyfauna.intake.animal_size import measured_scale
from skyfauna.intake.imagery import gather, tiles_joined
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
) -> Iterator[Run]:
    """An earlier run's `review` may move the threshold."""
    detector = load_detector(detection, reporter)
    with ExitStack() as stack:
        cache = stack.enter_context(
            closing(ResultCache(detection.cache_mb, reporter, detection.cache))
        )
        work_of: Callable[[Runner], Work] = attrgetter("outcomes")
        if detection.scheduler:
            work_of = stack.enter_context(cluster_at(detection.scheduler, reporter)).work
        runner = Runner(detector, detection, cache)
        imagery = gather(tiles_joined(inputs, reporter), detection, placement, reporter)
        check_georeference(imagery, runner, reporter)
        scale, runner.exemplars, sizes = measured_scale(imagery.images, runner, reporter)
        if detector.follows_verdicts and detection.threshold is None:
            runner = with_reviewed_threshold(review, imagery.images, runner, scale, reporter)
        scanner = Scanner(runner, scale)
        scanner.work = work_of(runner)
        yield Run(scanner, imagery, detection, placement, sizes, reporter)

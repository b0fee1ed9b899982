"""Runs a detector on the workers of a Dask cluster. Only boxes come back."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from socket import gethostname
from typing import Any

from skyfauna import __version__
from skyfauna.detect.cache import ResultCache
from skyfauna.detect.exemplars import Exemplars
from skyfauna.detect.interface import Detector
from skyfauna.detect.kinds import load_detector
from skyfauna.detect.outcomes import Job, Outcome, Work
from skyfauna.detect.runner import Runner
from skyfauna.errors import ImageError, UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.imagery.pixels import Image
from skyfauna.imagery.raster import Raster
from skyfauna.settings import DetectSettings

# Pixels of a model's input per task: a few seconds' work, so that decoding a photo costs little.
_TASK_PIXELS, _QUICK_TASK_PIXELS = 5e6, 4e7  # for a text model, and for a spotter
_TASKS_PER_THREAD = 4  # sent ahead, so that no worker waits. A guess
_CONNECT_S = 10  # to wait for the scheduler. A guess

_loaded: list[Detector] = []  # on a worker: its one model
_loading = threading.Lock()


@dataclass(frozen=True)
class _Order:
    """What a worker needs to make the same runner. Weights come from its own disk."""

    version: str
    settings: DetectSettings
    model: tuple[str, str]
    exemplars: Exemplars | None
    screen_level: float | None

    @classmethod
    def of(cls, runner: Runner) -> "_Order":
        detector, given = runner.detector, runner.settings
        # The user's endpoint was asked once, here. Workers get its answers, and need no key.
        said = zip(detector.labels, detector.descriptions or (), strict=False)
        settings = replace(
            given,
            model=str(Path(given.model).resolve()) if Path(given.model).is_dir() else given.model,
            area=given.area and given.area.absolute(),
            describe=tuple(f"{name}: {words}" for name, words in said),
            describe_with=None,
        )
        return cls(
            __version__, settings, _identity(detector), runner.exemplars, detector.screen_level
        )

    def detector(self) -> Detector:
        with _loading:
            if not _loaded or _identity(_loaded[0]) != self.model:
                held = load_detector(self.settings, QUIET)
                if (__version__, _identity(held)) != (self.version, self.model):
                    raise UserError(
                        f"It has another model or version of Skyfauna ({__version__}) than this "
                        f"computer ({self.version})."
                    )
                held.load()
                _loaded[:] = [held]
            return _loaded[0].screened(self.screen_level)


def _identity(detector: Detector) -> tuple[str, str]:
    return detector.model_hash, detector.cache_key


def _task(order: _Order, job: Job) -> tuple[str, list[Outcome] | str]:
    """Runs on a worker. Gives its host, and the outcomes or else a fault in its set-up."""
    settings = order.settings
    try:
        with closing(ResultCache(settings.cache_mb, QUIET, settings.cache)) as cache:
            runner = Runner(order.detector(), settings, cache, order.exemplars)
            return gethostname(), list(runner.outcomes([job]))
    except UserError as error:
        return gethostname(), str(error)


def _tasks(jobs: Iterable[Job], pixels: float) -> Iterator[Job]:
    for job in jobs:
        if isinstance(job.image, Raster):
            with suppress(ImageError):
                job.image.content_hash()  # its sample of pixels is then sent along, and read once
        each = max(int(pixels / (job.tiles[0].size[0] * job.tiles[0].size[1])), 1)
        for first in range(0, len(job.tiles), each):
            yield Job(job.image, job.tiles[first : first + each])


class Cluster:
    def __init__(self, client: Any, reporter: Reporter) -> None:
        self._client, self._reporter = client, reporter

    def work(self, runner: Runner) -> Work:
        """Runs jobs as the runner would. Dask gives a dead worker's tasks to the others."""
        # Unlike scattered data, a task's result is made again if its worker dies.
        order = self._client.submit(replace, _Order.of(runner), pure=False)
        pixels = _QUICK_TASK_PIXELS if runner.detector.any_shape else _TASK_PIXELS

        def outcomes(jobs: Iterable[Job]) -> Generator[Outcome, None, None]:
            sent: deque[Any] = deque()
            ahead = 0
            for number, job in enumerate(_tasks(jobs, pixels)):
                if not number % 50:  # workers come and go
                    ahead = _TASKS_PER_THREAD * max(sum(self._client.nthreads().values()), 1)
                future = self._client.submit(_task, order, job, pure=False, priority=-number)
                sent.append((job.image, future))
                while len(sent) > ahead:
                    yield from self._answer(*sent.popleft())
            while sent:
                yield from self._answer(*sent.popleft())

        return outcomes

    def _answer(self, image: Image, future: Any) -> list[Outcome]:
        host, answer = self._result(future)
        unopened = not isinstance(answer, str) and not answer[0].content_hash
        if unopened and _opens_here(image):
            answer = f"It cannot open {image.location}, which must be on shared storage."
        if isinstance(answer, str):
            raise UserError(f"A Dask worker on {host} cannot do its part. {answer}")
        return answer

    def _result(self, future: Any) -> tuple[str, list[Outcome] | str]:
        from distributed import KilledWorker

        try:
            while True:
                with suppress(TimeoutError):
                    return tuple(future.result(_CONNECT_S))
                if not self._client.nthreads():
                    self._reporter.note("Waiting for a Dask worker to join.")
                    self._client.wait_for_workers(1)
        except KilledWorker as error:
            raise UserError("One task stopped several Dask workers. Give each 3 GB.") from error
        except (CancelledError, OSError) as error:
            raise UserError(f"The Dask cluster was lost ({error}). Run this again.") from error
        except RuntimeError as error:
            if "deserializ" not in str(error):
                raise
            raise UserError("The Dask scheduler and its workers all need this Skyfauna.") from error


def _opens_here(image: Image) -> bool:
    try:
        with image.opened():
            return True
    except ImageError:
        return False


@contextmanager
def cluster_at(address: str, reporter: Reporter) -> Iterator[Cluster]:
    from distributed import Client

    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"There is no Dask scheduler at {address} ({error}).") from error
    with client:
        yield Cluster(client, reporter)

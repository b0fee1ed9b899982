"""The progress of a run, and the time that is left."""

import time

from skyfauna.detect.outcomes import Outcome
from skyfauna.events import Reporter, duration

_TIMED_S = 8  # seconds of inference before the first estimate of the time left. A guess
_LONG_S = 60  # seconds left, above which the user gets a note of the run's length. A guess


class Progress:
    """Counts tiles for the reporter, and forecasts the rest from the mean time per tile so far."""

    def __init__(self, stage: str, reporter: Reporter) -> None:
        self._stage, self._reporter = stage, reporter
        self._done, self._total, self._said = 0, 0, False
        self._since: tuple[float, int] | None = None

    def expect(self, tiles: int) -> None:
        self._total += tiles
        self._reporter.progress(self._stage, self._done, self._total)

    def tile_done(self, outcome: Outcome) -> None:
        self._done += 1
        # The clock starts once the model has loaded, and after what an earlier run left cached.
        if self._since or outcome.fresh:
            start, before = self._since = self._since or (time.monotonic(), self._done)
            if (spent := time.monotonic() - start) >= _TIMED_S:
                left = max(self._total - self._done, 0)
                self._forecast(left, left * spent / max(self._done - before, 1))
        self._reporter.progress(self._stage, self._done, max(self._total, self._done))

    def finish(self) -> None:
        self._reporter.progress(self._stage, self._done, self._done)

    def _forecast(self, tiles: int, seconds: float) -> None:
        self._reporter.time_left(self._stage, seconds)
        if not self._said and seconds > _LONG_S:
            message = f"{tiles:,} tiles to go, which should take about {duration(seconds)}."
            self._reporter.note(f"{self._stage}: {message}", seconds=round(seconds))
        self._said = True

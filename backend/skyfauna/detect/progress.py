"""How long a run will take, from its first seconds of real work."""

import time

from skyfauna.detect.outcomes import Outcome
from skyfauna.events import Reporter

_TIMED_S, _LONG_S = 8, 60


class Progress:
    """Counts tiles for the reporter, and once says how long a long stage will take."""

    def __init__(self, stage: str, reporter: Reporter) -> None:
        self._stage, self._reporter = stage, reporter
        self._done, self._total, self._said = 0, 0, False
        self._since: tuple[float, int] | None = None

    def expect(self, tiles: int) -> None:
        self._total += tiles
        self._reporter.progress(self._stage, self._done, self._total)

    def tile_done(self, outcome: Outcome) -> None:
        self._done += 1
        self._reporter.progress(self._stage, self._done, max(self._total, self._done))
        # The clock starts once the model has loaded, and after what an earlier run left cached.
        if self._said or not outcome.fresh:
            return
        start, before = self._since = self._since or (time.monotonic(), self._done)
        if (spent := time.monotonic() - start) >= _TIMED_S:
            self._said, left = True, self._total - self._done
            if (seconds := left * spent / (self._done - before)) > _LONG_S:
                self._forecast(left, seconds)

    def finish(self) -> None:
        self._reporter.progress(self._stage, self._done, self._done)

    def _forecast(self, tiles: int, seconds: float) -> None:
        minutes = round(seconds / 60)
        length = f"{minutes / 60:,.1f} hours" if minutes > 100 else f"{minutes} min"
        message = f"{self._stage}: {tiles:,} tiles to go, which should take about {length}."
        self._reporter.note(message, seconds=round(seconds))

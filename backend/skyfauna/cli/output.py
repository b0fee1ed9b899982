"""What a command prints: JSON lines for a program, or progress bars and sentences for a person."""

import json
import time
from typing import TYPE_CHECKING, Any

from skyfauna import __version__
from skyfauna.events import Reporter, duration

if TYPE_CHECKING:
    from skyfauna.api import Result


class Output(Reporter):
    interval_s = 0.1

    def __init__(self) -> None:
        self._last: tuple[str, int, float] = "", -1, 0.0
        self._seconds_left: dict[str, float] = {}

    def time_left(self, stage: str, seconds: float) -> None:
        self._seconds_left = {stage: seconds}

    def progress(self, stage: str, done: int, total: int) -> None:
        last_stage, last_done, when = self._last
        due = done == total or time.monotonic() - when > self.interval_s
        if total and (stage != last_stage or (due and done != last_done)):
            self._last = stage, done, time.monotonic()
            seconds = self._seconds_left.get(stage) if done < total else None
            self.show_progress(stage, done, total, seconds)

    def show_progress(self, stage: str, done: int, total: int, seconds: float | None) -> None:
        raise NotImplementedError

    def result(self, result: "Result") -> None:
        raise NotImplementedError

    def error(self, message: str, **details: str) -> None:
        raise NotImplementedError


class JsonLines(Output):
    def __init__(self) -> None:
        super().__init__()
        self._emit("start", version=__version__)

    def _emit(self, event: str, **details: Any) -> None:
        print(json.dumps({"event": event, **details}), flush=True)

    def show_progress(self, stage: str, done: int, total: int, seconds: float | None) -> None:
        left = {} if seconds is None else {"seconds": round(seconds), "left": duration(seconds)}
        self._emit("progress", stage=stage, done=done, total=total, **left)

    def note(self, message: str, **figures: float) -> None:
        self._emit("note", message=message, **figures)

    def warning(self, message: str) -> None:
        self._emit("warning", message=message)

    def result(self, result: "Result") -> None:
        output = result.output and str(result.output.absolute())
        self._emit(
            "result", **result.figures, output=output, layers=result.layers, summary=result.summary
        )

    def error(self, message: str, **details: str) -> None:
        self._emit("error", message=message, **details)


class Terminal(Output):
    """Bars on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        super().__init__()
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        columns = "{task.description}", BarColumn(), MofNCompleteColumn(), "{task.fields[left]}"
        self._bars = Progress(*columns, console=self._console, transient=True)
        self._task = self._bars.add_task("", left="")
        self._started = time.monotonic()
        if not self._console.is_terminal:
            self.interval_s = 30

    def show_progress(self, stage: str, done: int, total: int, seconds: float | None) -> None:
        left = "" if seconds is None else f"(about {duration(seconds)} left)"
        if self._console.is_terminal:
            self._bars.start()
            if stage != self._bars.tasks[0].description:
                self._bars.reset(self._task, description=stage, left=left)
            self._bars.update(self._task, completed=done, total=total, left=left)
        elif time.monotonic() - self._started > self.interval_s:
            self._console.print(f"{stage}: {done:,} of {total:,} {left}".rstrip())

    def note(self, message: str, **figures: float) -> None:
        self._console.print(message)

    def warning(self, message: str) -> None:
        self._console.print(f"Warning: {message}", style="yellow")

    def result(self, result: "Result") -> None:
        self._stop()
        print(*result.summary, *([f"Wrote {result.output}"] if result.output else []), sep="\n")

    def error(self, message: str, **details: str) -> None:
        self._stop()
        self._console.print(f"Error: {message}", style="red")

    def _stop(self) -> None:
        if self._console.is_terminal:
            self._bars.stop()

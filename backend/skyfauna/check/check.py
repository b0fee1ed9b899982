"""A check in progress. The review workspace and the replay drive it through the same calls."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from skyfauna.check.marks import Mark, Row
from skyfauna.check.progress import CHECKING, COMPLETE, STOP, Progress, relearning_would_help
from skyfauna.check.start import Start
from skyfauna.check.tally import Tally
from skyfauna.errors import UserError
from skyfauna.estimate.totals import Cell
from skyfauna.survey import review
from skyfauna.text import folded

_DRAWN_AHEAD = 3  # windows drawn early, so that their pictures can load. A guess
_SHARED_EVERY = 10  # one window in this many goes to two reviewers, to measure agreement. A guess
_LONGEST_S = 180  # seconds. A window that was open for longer included a break. A guess
_MIN_TIMED_WINDOWS = 3  # before the time left is forecast. A guess


class Check:
    def __init__(self, start: Start, reviewer: str | None = None, seed: int | None = None) -> None:
        """Give `seed` to override the plan's, but only if the round has drawn no window yet."""
        self._start, self._reviewer, frame = start, reviewer, start.frame
        self.plan, orders = frame.ordered(
            start.plan if seed is None else replace(start.plan, seed=seed)
        )
        self.window_marks, self.frame = start.window_marks.copy(), frame
        self.rows: list[Row] = []
        """New rows for the review. The caller saves them and empties the list."""
        cell = Cell(None, tuple(sorted(map(folded, self.plan.label))))
        self._images, self._occasions = start.images, start.occasions
        self._tallies = {
            name: Tally(
                name, rows, order, start.carried(name), frame.draft(name), cell, self.plan.precision
            )
            for name, (rows, order) in orders.items()
        }
        self._pending: dict[int, set[str]] = {}
        """Windows that are drawn but not finished, in order, with their assigned reviewers."""
        self._seconds = start.seconds(reviewer)
        self._unfinished = {name: set(rows) for name, rows in start.unfinished.items()}
        if self.plan != start.logged_plan:
            self._log(review.PLAN, 0, box=None, detail=self.plan.detail(), reviewer=reviewer)
        self._resume()
        self._draw_ahead()

    def _resume(self) -> None:
        """Restore the windows that the review shows to have been drawn or finished."""
        start, people = self._start, set(map(folded, self.plan.reviewers))
        for window, names in start.drawn.items():
            self._tally(window).note_drawn(window)
            awaited = (names & people) - start.checkers.get(window, set())
            if awaited or window not in start.finished:
                self._pending[window] = awaited
        for window, (marks, actions) in start.finished.items():
            self._tally(window).marks[window], self._tally(window).actions[window] = marks, actions
        begun = start.logged_plan and start.logged_plan.frame == self.plan.frame
        for tally in self._tallies.values():
            for window in [] if begun else tally.carried.tolist():
                self._log(review.WINDOW, window, detail=json.dumps({"frame": self.plan.frame}))
            tally.update(force=True)
        if self.plan.reviewers and start.assign_more:
            self._assign_shares()

    def image(self, window: int) -> str:
        return str(self._images[window])

    def _tally(self, window: int) -> Tally:
        return self._tallies[self._occasions[window]]

    def _current(self) -> Tally | None:
        """The first occasion that still needs checking."""
        return next((one for one in self._tallies.values() if not one.done), None)

    def _draw(self, tally: Tally, names: list[str | None]) -> bool:
        if (window := tally.draw()) is not None:
            self._assign(window, names)
        return window is not None

    def _assign(self, window: int, names: list[str | None]) -> None:
        self._pending[window] = {folded(name) for name in names if name}
        detail = json.dumps({"frame": self.plan.frame} | self._tally(window).detail(window))
        for name in names:
            self._log(review.WINDOW, window, detail=detail, reviewer=name)

    def _assign_shares(self) -> None:
        """Draw as many windows as the precision is forecast to need, and assign them in turn."""
        people = self.plan.reviewers

        def turn(number: int) -> list[str | None]:
            both = len(people) > 1 and number % _SHARED_EVERY == _SHARED_EVERY - 1
            return [people[(number + n) % len(people)] for n in range(1 + both)]

        for number, window in enumerate(w for w, names in self._pending.items() if not names):
            self._assign(window, turn(number))
        for tally in self._tallies.values():
            wanted = tally.checked + tally.left
            while tally.taken.sum() < wanted and self._draw(tally, turn(len(self._pending))):
                pass

    def _own_windows(self) -> list[int]:
        """The pending windows that this reviewer should be shown."""
        name, tally = folded(self._reviewer or ""), self._current()
        if name in map(folded, self.plan.reviewers) and any(self._pending.values()):
            return [window for window, names in self._pending.items() if name in names]
        return [window for window in self._pending if self._tally(window) is tally]

    def _draw_ahead(self) -> None:
        """Keep a few windows pending, unless they are assigned to named reviewers."""
        if tally := self._current():
            while (
                not any(self._pending.values())
                and len(self._own_windows()) < _DRAWN_AHEAD
                and self._draw(tally, [None])
            ):
                pass

    def upcoming(self) -> list[int]:
        """The next few windows to show. Empty once the check may stop."""
        if not self._current() and all(one.checked == len(one) for one in self._tallies.values()):
            # If a newer model found boxes in windows of an earlier round, they still need verdicts.
            left = [w for w in self._start.unjudged if w in self._unfinished[self._images[w]]]
            return left[:_DRAWN_AHEAD]
        return self._own_windows()[:_DRAWN_AHEAD]

    def accept(
        self, window: int, marks: list[Mark], actions: int, seconds: float | None = None
    ) -> None:
        """Record that the window holds these animals and no others.

        `actions` is the number of clicks and key presses that it took.
        """
        tally = self._tally_of_drawn(window)
        self.rows += self.window_marks.record(window, marks, actions, seconds, self._reviewer)
        self._update_image(window, review.COMPLETE)
        tally.marks[window], tally.actions[window] = (
            self._start.weighted_marks(window, self.window_marks.shown(window)),
            actions,
        )
        self._seconds += [] if seconds is None else [seconds]
        others = self._pending.pop(window, set()) - {folded(self._reviewer or "")}
        if others and folded(self._reviewer or "") in map(folded, self.plan.reviewers):
            self._pending[window] = others
        tally.update()
        self._draw_ahead()

    def reopen(self, window: int) -> None:
        """Make a finished window pending again, with its marks as they were left."""
        tally = self._tally_of_drawn(window)
        if window not in tally.carried and tally.marks.pop(window, None) is not None:
            self._log(review.INCOMPLETE, window, reviewer=self._reviewer)
            self._update_image(window, review.INCOMPLETE)
            own = {folded(self._reviewer or "")} if any(self._pending.values()) else set()
            self._pending = {window: own | self._pending.pop(window, set())} | self._pending
            tally.update(force=True)

    def refresh_estimate(self) -> None:
        """Update the estimate for display only. This never changes where the check stops."""
        if tally := self._current():
            tally.update(display_only=True)

    def _tally_of_drawn(self, window: int) -> Tally:
        known = 0 <= window < len(self._images)
        if not (known and (window in self._pending or window in self._tally(window).marks)):
            raise UserError(f"Window {window} has not been drawn. Start the check again.")
        return self._tally(window)

    def _update_image(self, window: int, verdict: str) -> None:
        """Mark the whole image complete once all its windows are, or incomplete if one reopens."""
        left = self._unfinished[self._images[window]]
        was_complete = not left
        left.discard(window) if verdict == review.COMPLETE else left.add(window)
        if was_complete != (not left):
            for box in self._start.processed_boxes(self._images[window]):
                if box != tuple(self.window_marks.boxes[window]):
                    self._log(verdict, window, box=box, reviewer=self._reviewer)

    def _log(self, verdict: str, window: int, **values: Any) -> None:
        row = {
            "verdict": verdict,
            "image": self._images[window],
            "box": tuple(self.window_marks.boxes[window]),
        }
        self.rows.append(row | values)

    @property
    def progress(self) -> Progress:
        tallies, upcoming = list(self._tallies.values()), self.upcoming()
        tally = self._current() or tallies[-1]
        left = max(sum(one.left for one in tallies), len(upcoming) if not self._current() else 0)
        state = (
            CHECKING
            if upcoming
            else COMPLETE
            if all(one.checked == len(one) for one in tallies)
            else STOP
        )
        waiting = {name for names in self._pending.values() for name in names}
        if waiting and folded(self._reviewer or "") in map(folded, self.plan.reviewers):
            left = len(self._own_windows())
        pace = (
            np.minimum(self._seconds, _LONGEST_S).mean()
            if len(self._seconds) >= _MIN_TIMED_WINDOWS
            else None
        )
        animals = sum(len(marks.weight) for marks in tally.marks.values())
        corrections = sum(tally.actions.values()) - len(tally.actions)
        return Progress(
            state,
            self.plan.precision,
            sum(len(one.marks) for one in tallies),
            left,
            None if pace is None else float(left * pace / 60),
            tally.estimate,
            tally.everything,
            self._start.can_relearn
            and relearning_would_help(corrections, animals, tally.checked, left),
            self._start.names[tally.name] if len(tallies) > 1 else None,
            tuple(n for n in self.plan.reviewers if folded(n) in waiting and not upcoming),
            tally.draft_total,
        )

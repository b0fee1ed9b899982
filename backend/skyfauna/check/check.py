"""A check under way. The review workspace and the replay drive it through the same calls."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from skyfauna.check.board import Mark, Row
from skyfauna.check.progress import CHECKING, COMPLETE, STOP, Progress, relearning_would_help
from skyfauna.check.start import Start
from skyfauna.check.tally import Tally
from skyfauna.errors import UserError
from skyfauna.estimate.totals import Cell
from skyfauna.survey import review as said
from skyfauna.text import folded

_AHEAD = 3  # windows that are drawn before they are needed, so that their pictures can be loaded
_SHARED_EVERY = 10  # one window in so many goes to two reviewers, to measure their agreement
_LONGEST_S = 180  # a window that was open for longer was a break. A guess
_PACE_FROM = 3  # windows


class Check:
    def __init__(self, start: Start, reviewer: str | None = None, seed: int | None = None) -> None:
        """Another `seed` is for a round that has drawn nothing yet."""
        self._start, self._reviewer, frame = start, reviewer, start.frame
        self.plan, orders = frame.ordered(
            start.plan if seed is None else replace(start.plan, seed=seed)
        )
        self.board, self.frame = start.board.copy(), frame
        self.rows: list[Row] = []
        """For the review, until they are taken. `Start.logged_as` gives them their shapes."""
        cell = Cell(None, tuple(sorted(map(folded, self.plan.label))))
        self._images, self._occasions = start.images, start.occasions
        self._tallies = {
            name: Tally(
                name, rows, order, start.carried(name), frame.draft(name), cell, self.plan.precision
            )
            for name, (rows, order) in orders.items()
        }
        self._pending: dict[int, set[str]] = {}
        """Drawn windows that are not finished, in order, with the reviewers whose they are."""
        self._seconds = start.seconds(reviewer)
        self._unticked = {name: set(rows) for name, rows in start.unticked.items()}
        if self.plan != start.logged:
            self._log(said.PLAN, 0, box=None, detail=self.plan.detail(), reviewer=reviewer)
        self._resume()
        self._fill()

    def _resume(self) -> None:
        start, people = self._start, set(map(folded, self.plan.reviewers))
        for window, names in start.drawn.items():
            self._tally(window).take(window)
            owed = (names & people) - start.checkers.get(window, set())
            if owed or window not in start.finished:
                self._pending[window] = owed
        for window, (marks, actions) in start.finished.items():
            self._tally(window).marks[window], self._tally(window).actions[window] = marks, actions
        begun = start.logged and start.logged.frame == self.plan.frame
        for tally in self._tallies.values():
            for window in [] if begun else tally.carried.tolist():
                self._log(said.WINDOW, window, detail=json.dumps({"frame": self.plan.frame}))
            tally.look(anyway=True)
        if self.plan.reviewers and start.shares_anew:
            self._share_out()

    def image(self, window: int) -> str:
        return str(self._images[window])

    def _tally(self, window: int) -> Tally:
        return self._tallies[self._occasions[window]]

    def _current(self) -> Tally | None:
        return next((one for one in self._tallies.values() if not one.done), None)

    def _draw(self, tally: Tally, names: list[str | None]) -> bool:
        if (window := tally.draw()) is not None:
            self._assign(window, names)
        return window is not None

    def _assign(self, window: int, names: list[str | None]) -> None:
        self._pending[window] = {folded(name) for name in names if name}
        detail = json.dumps({"frame": self.plan.frame} | self._tally(window).detail(window))
        for name in names:
            self._log(said.WINDOW, window, detail=detail, reviewer=name)

    def _share_out(self) -> None:
        """As many windows as the precision seems to need, dealt out in turn."""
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

    def _mine(self) -> list[int]:
        """The pending windows that this reviewer should be shown."""
        name, tally = folded(self._reviewer or ""), self._current()
        if name in map(folded, self.plan.reviewers) and any(self._pending.values()):
            return [window for window, names in self._pending.items() if name in names]
        return [window for window in self._pending if self._tally(window) is tally]

    def _fill(self) -> None:
        if tally := self._current():
            while (
                not any(self._pending.values())
                and len(self._mine()) < _AHEAD
                and self._draw(tally, [None])
            ):
                pass

    def upcoming(self) -> list[int]:
        """The next few windows to show. None are left once the check may stop."""
        if not self._current() and all(one.checked == len(one) for one in self._tallies.values()):
            # A later model's boxes in windows of an earlier round still need their verdicts.
            left = [w for w in self._start.unjudged if w in self._unticked[self._images[w]]]
            return left[:_AHEAD]
        return self._mine()[:_AHEAD]

    def accept(
        self, window: int, marks: list[Mark], actions: int, seconds: float | None = None
    ) -> None:
        """The window holds these animals and no others."""
        tally = self._known(window)
        self.rows += self.board.judged(window, marks, actions, seconds, self._reviewer)
        self._tick(window, said.COMPLETE)
        tally.marks[window], tally.actions[window] = (
            self._start.weighed(window, self.board.shown(window)),
            actions,
        )
        self._seconds += [] if seconds is None else [seconds]
        others = self._pending.pop(window, set()) - {folded(self._reviewer or "")}
        if others and folded(self._reviewer or "") in map(folded, self.plan.reviewers):
            self._pending[window] = others
        tally.look()
        self._fill()

    def reopen(self, window: int) -> None:
        """Its marks stay as they were left, to be changed."""
        tally = self._known(window)
        if window not in tally.carried and tally.marks.pop(window, None) is not None:
            self._log(said.INCOMPLETE, window, reviewer=self._reviewer)
            self._tick(window, said.INCOMPLETE)
            own = {folded(self._reviewer or "")} if any(self._pending.values()) else set()
            self._pending = {window: own | self._pending.pop(window, set())} | self._pending
            tally.look(anyway=True)

    def bring_up_to_date(self) -> None:
        """The figures, for a person who watches them. It never changes where the check stops."""
        if tally := self._current():
            tally.look(only_show=True)

    def _known(self, window: int) -> Tally:
        known = 0 <= window < len(self._images)
        if not (known and (window in self._pending or window in self._tally(window).marks)):
            raise UserError(f"Window {window} has not been drawn. Start the check again.")
        return self._tally(window)

    def _tick(self, window: int, verdict: str) -> None:
        """An image is complete once each of its windows is."""
        left = self._unticked[self._images[window]]
        was_whole = not left
        left.discard(window) if verdict == said.COMPLETE else left.add(window)
        if was_whole != (not left):
            for box in self._start.parts(self._images[window]):
                if box != tuple(self.board.boxes[window]):
                    self._log(verdict, window, box=box, reviewer=self._reviewer)

    def _log(self, verdict: str, window: int, **values: Any) -> None:
        row = {
            "verdict": verdict,
            "image": self._images[window],
            "box": tuple(self.board.boxes[window]),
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
            left = len(self._mine())
        pace = (
            np.minimum(self._seconds, _LONGEST_S).mean()
            if len(self._seconds) >= _PACE_FROM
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
            tally.drafted,
        )

"""One occasion's part of a check: which window to draw next, and the estimate so far."""

import numpy as np

from skyfauna.check import progress
from skyfauna.check.order import Order
from skyfauna.estimate.draft import Checked, Draft, Marks
from skyfauna.estimate.interval import Estimate
from skyfauna.estimate.plans import sample_of
from skyfauna.estimate.totals import Cell
from skyfauna.geometry import Array

_UPDATE_EVERY = 25  # test for stopping each time the sample grows by 1 part in this many. A guess


class Tally:
    def __init__(
        self,
        name: str,
        rows: Array,
        order: Order,
        carried: Array,
        draft: Draft,
        cell: Cell,
        precision: float,
    ) -> None:
        """`rows` are the frame's windows that `order` ranks. `carried` were checked earlier."""
        self.name, self.draft, self._cell, self._precision = name, draft, cell, precision
        self._rows, self._order, self.carried = rows, order, carried
        self._place = {row: n for n, row in enumerate(rows.tolist())}
        self.taken = np.zeros(len(order.queues), int)
        """Windows drawn per stratum."""
        self._gain: Array | None = None
        self.marks: dict[int, Marks] = {}
        self.actions: dict[int, int] = {}
        """`marks` and `actions` have an entry per finished window."""
        self.estimate: Estimate | None = None
        self.precise, self._updated_at = False, 0
        self.draft_total = draft.totals.design(cell).estimate.total
        self.needed = min(2 * int(order.first.sum()), len(rows))
        """A forecast of the total windows that the precision needs."""

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def checked(self) -> int:
        return len(self.marks) - len(self.carried)

    @property
    def everything(self) -> bool:
        """Whether every window is to be checked."""
        total = self.estimate.total if self.estimate else self.draft_total or np.inf
        return (
            progress.everything_is_quicker(total, self._precision, self.needed, len(self))
            or not self._precision
        )

    @property
    def done(self) -> bool:
        return self.checked == len(self) or (self.precise and not self.everything)

    @property
    def left(self) -> int:
        wanted = len(self) if self.everything else max(self.needed, self.checked + 1)
        return 0 if self.done else wanted - self.checked

    def note_drawn(self, window: int) -> None:
        """Count a window that the review shows was already drawn."""
        self.taken[self._order.strata[self._place[window]]] += 1

    def draw(self) -> int | None:
        if self.taken.sum() == len(self):
            return None
        stratum = self._order.next_stratum(self.taken, self._gain)
        self.taken[stratum] += 1
        return int(self._rows[self._order.queues[stratum][self.taken[stratum] - 1]])

    def detail(self, window: int) -> dict[str, str | float | None]:
        """The stratum, size measure and cutoff, which give the window's inclusion probability."""
        order, place = self._order, self._place[window]
        cutoff = float(order.cutoffs[place])
        return {
            "stratum": f"{self.name}/{order.strata[place]}",
            "size": float(order.sizes[place]),
            "cutoff": cutoff if np.isfinite(cutoff) else None,
        }

    def update(self, force: bool = False, display_only: bool = False) -> None:
        """Update the estimate and from it the stopping decision and the allocation to strata."""
        grown = self.checked - self._updated_at > self._updated_at // _UPDATE_EVERY
        if not (force or display_only or grown or self.precise or self.checked == len(self)):
            return
        order = self._order
        self._updated_at = self._updated_at if display_only else self.checked
        drawn = np.concatenate(
            [queue[:n] for queue, n in zip(order.queues, self.taken, strict=True)]
        )
        windows, extra = np.concatenate([self._rows[drawn], self.carried]), len(self.carried)
        strata = np.flatnonzero(order.first)
        sample = sample_of(
            np.append(order.strata[drawn].astype(str), [""] * extra),
            np.append(order.sizes[drawn], np.ones(extra)),
            np.append(order.cutoffs[drawn], np.ones(extra)),
            np.array([window in self.marks for window in windows.tolist()], bool),
            {str(stratum): order.first[stratum] for stratum in strata},
        )
        if sample is None:
            self.estimate, self.precise = None, False
            return
        rows, sampled = windows[sample[0]], sample[1]
        marks = [self.marks[row] for row in rows.tolist()]
        result = self.draft.corrected(Checked.of(rows, sampled, marks), self._cell)
        own, other = result.estimate, self.draft.totals.doubt(self._cell).reach
        self.estimate = self.draft.with_doubt(own, self._cell)
        if display_only:
            return
        self.precise = progress.is_precise(own, self.estimate, other, self._precision)
        self.needed = progress.windows_needed(own.reach, self._precision, self.checked, len(self))
        checked, cost, variance = np.zeros((3, len(self.taken)))
        checked[strata], variance[strata] = np.bincount(sampled.stratum)[1:], result.doubt[1:]
        actions = np.array([self.actions.get(row, 1) for row in rows.tolist()])
        cost[strata] = sampled.sums(actions)[1:]
        self._gain = order.gain(variance, checked, (cost + 1) / (checked + 1))

"""One matching of rows to their successors: sightings within passes, or tracks between them.

Each row is followed by at most one later row of its animal, or is no animal at all. A link is
weighed against its animal going unseen ever after, and another having gone unseen until then.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from skyfauna.geometry import Array, chains
from skyfauna.link.exposure import Absences
from skyfauna.link.groups import among
from skyfauna.link.marginals import chosen_pairs, marginals

VERDICT_LOG_ODDS = 12.5  # chosen to outweigh any other evidence
TESTED = 0.7  # a box is doubted only if a real animal would be seen just once less often; a guess
_LEAST_ODDS = 1e-3  # of a link that is considered; a guess
_NUDGE = 0.3  # change in log odds for the finite difference that gives the variance; a guess


@dataclass(frozen=True)
class Candidates:
    old: Array
    new: Array
    weight: Array
    """How much likelier the later row is there as the same animal than as a stranger."""
    begin: Array
    end: Array
    """For each row, the chance that its animal would go unseen before it, and after it."""
    false: Array
    """The odds that each row is no animal, before its absences are known."""

    @classmethod
    def of(
        cls, old: Array, new: Array, weight: Array, moment: Array, absences: Absences, false: Array
    ) -> "Candidates":
        """`moment` is each row's photo or pass. Each that a link skips lowers its weight."""
        rows, skipped = np.arange(len(moment)), absences.between(old, moment[old], moment[new])
        begin, end = absences.between(rows, before=moment), absences.between(rows, after=moment)
        return cls(old, new, weight * skipped, begin, end, false)

    @property
    def unseen(self) -> Array:
        return self.begin * self.end

    def told(self, same: Array, different: Array) -> "Candidates":
        free = ~among(self.old, self.new, np.vstack([same, different]))
        old, new = np.vstack([np.column_stack([self.old, self.new])[free], same]).T
        weight = np.append(self.weight[free], np.full(len(same), np.exp(VERDICT_LOG_ODDS)))
        return replace(self, old=old, new=new, weight=weight)


class Successors:
    def __init__(self, candidates: Candidates) -> None:
        self.candidates, rows = candidates, np.arange(len(candidates.false))
        # A false row is its own successor. Those come last.
        old, new = np.append(candidates.old, rows), np.append(candidates.new, rows)
        odds = np.append(candidates.weight, candidates.false)
        odds /= candidates.end[old] * candidates.begin[new]
        kept, self._sizes = (odds > _LEAST_ODDS) | (old == new), (len(rows), len(rows))
        found = self._found = marginals(old[kept], new[kept], odds[kept], self._sizes, 50)
        self.false = found.probability[-len(rows) :]
        self.old, self.new, self.probability = (
            one[: -len(rows)] for one in (found.old, found.new, found.probability)
        )
        real = np.flatnonzero(np.maximum(self.false[self.old], self.false[self.new]) < 0.5)
        self.chosen = real[chosen_pairs(self.old[real], self.new[real], self.probability[real])]
        self.chain = chains(self.old[self.chosen], self.new[self.chosen], len(rows))

    def links(self, last: Array, first: Array) -> pd.DataFrame:
        """Those that were chosen, from the `last` sighting of a row to the `first` of the next."""
        links = {"a": last[self.old], "b": first[self.new], "probability": self.probability}
        return pd.DataFrame(links).iloc[self.chosen]

    def false_if_lone(self) -> Array:
        """The chance that each row is false, given that it has no link."""
        count = len(self.false)
        linked = np.maximum(
            *(np.bincount(end, self.probability, count) for end in (self.old, self.new))
        )
        return self.false / np.maximum(1 - linked, self.false + 1e-9)

    def unmet(self, same: Array) -> Array:
        """Which verdicts of same to force. A pair joined through a third row must not skip it."""
        direct = np.column_stack([self.old, self.new])[self.chosen]
        return (self.chain[same[:, 0]] != self.chain[same[:, 1]]) | among(
            same[:, 0], same[:, 1], direct
        )

    def variance(self, counts: Array, doubted: Array) -> float:
        """Of the number of links among rows that count, and of false ones among the doubted.

        It is the derivative of the expected number with respect to the log odds.
        """
        found = self._found
        matters = np.where(
            found.old == found.new, doubted[found.old], counts[found.old] & counts[found.new]
        )

        def expected(nudge: float) -> float:
            odds = found.odds * np.exp(nudge * matters)
            again = marginals(found.old, found.new, odds, self._sizes, 10, found.messages)
            return float(again.probability @ matters)

        return max((expected(_NUDGE) - expected(-_NUDGE)) / (2 * _NUDGE), 0)

"""The causal order of verdicts: which ones a person had seen, found without trusting clocks.

Each named verdict has a `key`, and `follows` the keys of the newest verdicts in its copy, as a
commit follows its parents. Verdicts with no name have no key, and go by the log's order.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csgraph, csr_array

from skyfauna.geometry import Array


class History:
    """The graph of a log's verdicts. Its methods take row numbers in the log."""

    def __init__(self, rows: pd.DataFrame) -> None:
        size, self._keyed = len(rows), rows["key"].notna().to_numpy()
        later, earlier = _edges(rows[self._keyed])
        self.newest = np.setdiff1d(np.flatnonzero(self._keyed), earlier)
        """The named verdicts that no other follows."""
        # A run of verdicts that neither forks nor joins is one node, so the graph stays small.
        plain = (np.bincount(later)[later] == 1) & (np.bincount(earlier)[earlier] == 1)
        runs = csgraph.connected_components(_graph(later[plain], earlier[plain], size))[1]
        self._run = np.unique(np.where(self._keyed, runs, -1), return_inverse=True)[1]
        count = self._run.max(initial=0) + 1
        self._runs = _graph(self._run[later[~plain]], self._run[earlier[~plain]], count)
        self.is_forked = bool(count - (not self._keyed.all()) > 1)
        """Whether it holds the work of more than one copy."""
        firsts = np.setdiff1d(np.arange(size), later[plain])
        onwards = np.r_[earlier[plain], np.full(len(firsts), size)], np.r_[later[plain], firsts]
        order = csgraph.breadth_first_order(_graph(*onwards, size + 1), size)[0][1:]
        self._step = np.arange(size)
        self._step[order] = np.arange(len(order))

    def saw(self, later: Array | pd.Series, earlier: Array | pd.Series) -> Array:
        """For each pair, whether `earlier` was already in the copy when `later` was given."""
        a, b = np.asarray(later, int), np.asarray(earlier, int)
        runs, which = np.unique(self._run[a], return_inverse=True)
        reached = np.isfinite(csgraph.dijkstra(self._runs, indices=runs))[which, self._run[b]]
        seen = np.where(self._run[a] == self._run[b], self._step[a] > self._step[b], reached)
        return np.where(self._keyed[a] & self._keyed[b], seen, a > b)

    def apart(self, one: Array | pd.Series, other: Array | pd.Series) -> Array:
        """For each pair, whether they are concurrent: neither was given after seeing the other."""
        different = np.asarray(one) != np.asarray(other)
        return np.asarray(different & ~self.saw(one, other) & ~self.saw(other, one))

    def holding(self, subjects: pd.Series) -> Array:
        """Whether each row still applies, or a later verdict on its subject has overruled it."""
        row = subjects.index.to_numpy(int)
        rows = pd.DataFrame({"row": row, "subject": subjects.to_numpy(), "run": self._run[row]})
        rows = rows.iloc[self._step[row].argsort()].drop_duplicates(["subject", "run"], keep="last")
        # Named verdicts first. Otherwise a wrong clock could make a cycle through an unnamed one.
        for among in (self._keyed, np.ones_like(self._keyed)) if self._run.any() else ():
            rivals = rows[among[rows["row"]] & rows["subject"].duplicated(keep=False)]
            pairs = rivals.merge(rivals.reset_index(names="place"), on="subject")
            a, b = pairs["row_x"], pairs["row_y"]
            rows = rows.drop(pairs["place"][self.saw(a, b) & ~self.saw(b, a)].unique())
        return np.isin(np.arange(len(row)), rows.index)


def _edges(rows: pd.DataFrame) -> Array:
    """The graph's edges as two arrays: each row's number, and that of a row that it follows."""
    number = rows.index.to_series()
    keys = rows["follows"].dropna().str.split().explode().dropna()
    named = keys.map(number.set_axis(rows["key"])[~rows["key"].duplicated("last").to_numpy()])
    # Where a row was deleted or not pasted, its reviewer at least knew their own earlier verdicts.
    own = number.groupby(rows["reviewer"]).shift()[named.index[named.isna()]]
    # Edits that were taken from one file, at different times, follow one another. An origin
    # of one word, such as a replay, names no one file.
    edited = number.groupby(
        rows["origin"].where(rows["origin"].str.contains(" ", na=False))
    ).shift()
    edges = pd.concat([named, own, edited]).dropna().rename("earlier").reset_index()
    return edges.drop_duplicates().to_numpy(int).T


def _graph(starts: Array, ends: Array, size: int) -> csr_array:
    return csr_array((np.ones(len(starts)), (starts, ends)), (size, size))

"""The shifts that most pairs of animals agree on, for many meetings at once."""

import numpy as np

from skyfauna.geometry import Array

_CELL, _APART = 2.4, 2.5  # in steps of one animal
_PRIMES = 73_856_093, 19_349_663, 83_492_791


def likely_shifts(
    offset_m: Array, meeting: Array, own_m: Array, common_m: Array, count: int
) -> tuple[Array, Array]:
    """Up to `count` shifts a meeting, and their meetings. Offsets are in order of meeting."""
    if not len(meeting):
        return offset_m, meeting
    x, y = (part / (_CELL * own_m)[meeting] for part in (offset_m.real, offset_m.imag))
    table = 1 << int(2 * len(x)).bit_length()
    columns, rows = (
        [np.floor(axis + half).astype(np.int64) * prime for half in (0, 0.5)]
        for axis, prime in zip((x, y), _PRIMES, strict=False)
    )
    votes = np.zeros(len(x))
    for key in ((a + b + meeting * _PRIMES[2]) % (table - 1) for a in columns for b in rows):
        votes += np.bincount(key)[key]
    merit = votes / 4 - np.log1p(np.abs(offset_m) ** 2 / (common_m**2 + own_m**2)[meeting]) / 2
    starts = np.flatnonzero(first := np.diff(meeting, prepend=-1) > 0)
    run, chosen = first.cumsum() - 1, []
    for _ in range(count):
        tops = np.flatnonzero(merit == np.maximum.reduceat(merit, starts)[run])
        best = tops[np.diff(run[tops], prepend=-1) > 0]
        chosen.append(best[np.isfinite(merit[best])])
        merit[np.abs(offset_m - offset_m[best][run]) < (_APART * own_m)[meeting]] = -np.inf
    best = np.concatenate(chosen)
    return offset_m[best], meeting[best]

"""How to turn pictures so that their animals face one way."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from skyfauna.geometry import Array
from skyfauna.identify.profile import Profile

_TILTS_DEG = 0, -18, 18  # either side of a heading; from `identifying.py tuning`
_ROUND = 0.2  # the length of Body.axis below which it is not trusted: 1.2 times as long as wide
_ANY_HEADING_DEG = range(0, 360, 30)  # tried for a round body. A guess
# In `identifying.py tuning`, upright galleries are over 0.9 and 0.79, and the others under 0.55.
_RIGHT_WAY_UP = 0.7  # share of pictures that are most like the others when not turned
_PARALLEL = 0.6  # mean resultant length of the bodies' axes, from 0 to 1


class Heading:
    """From the side, animals are upright and are left so. From above, their long axes are levelled.

    A gallery is upright if each animal is most like the others without a turn, and their axes are
    parallel. Shadows that all fall one way can bring about the first, but not the second.
    """

    def __init__(self, gallery: Sequence[Profile], who: Array) -> None:
        tokens = np.stack([one.headings for one in gallery])
        tokens = tokens - tokens.mean(1, keepdims=True)
        self._upright = tokens[:, 0].sum(0)
        others = self._upright - pd.DataFrame(tokens[:, 0]).groupby(who).transform("sum").to_numpy()
        likeness = np.einsum("phc,pc->ph", tokens, others)
        unturned = (likeness[:, 0] > likeness[:, 1:].max(1)).sum() / (len(gallery) + 2)
        axes = np.array([one.body.axis for one in gallery])
        self.is_upright = bool(
            unturned > _RIGHT_WAY_UP and abs(axes.sum()) > _PARALLEL * abs(axes).sum()
        )

    def turn_deg(self, one: Profile) -> float:
        """The clockwise turn that levels a picture of the gallery."""
        return 0.0 if self.is_upright else -float(np.angle(one.body.axis, deg=True)) / 2

    def turns_deg(self, query: Profile) -> list[float]:
        """The turns at which to compare a query. An axis does not tell head from tail."""
        if self.is_upright:
            ways = sorted({0, -90 * int((query.headings @ self._upright).argmax())})
        elif abs(query.body.axis) > _ROUND:
            ways = [0, 180]
        else:
            return [self.turn_deg(query) + way for way in _ANY_HEADING_DEG]
        return [self.turn_deg(query) + way + tilt for way in ways for tilt in _TILTS_DEG]

"""How well sightings were grouped into individuals."""

import pandas as pd


def pair_f1(true: pd.Series, found: pd.Series) -> float:
    """F1 over the pairs of sightings that are said to be one animal."""

    def pairs(*groups: pd.Series) -> int:
        sizes = pd.concat(groups, axis=1, ignore_index=True).value_counts()
        return int((sizes * (sizes - 1)).sum())

    return 2 * pairs(true, found) / max(pairs(true) + pairs(found), 1)

"""A person's verdicts on pairs of sightings always hold, whatever the association chose."""

import numpy as np
import pandas as pd

from skyfauna.geometry import Array, chains
from skyfauna.layers import schema


def obeying(links: pd.DataFrame, same: Array, different: Array, photo: Array) -> pd.DataFrame:
    """Links are `a`, `b` and `probability`, and each pair of a verdict gets one, with a `status`.

    Where a chain would join two sightings that differ, or two of one photo, its weakest link goes.
    `holds` is false for a rejected link, and for a verdict of same that cannot be obeyed.
    """
    told = [
        pd.DataFrame({"a": pairs[:, 0], "b": pairs[:, 1], "probability": chance, "status": status})
        for pairs, chance, status in (
            (different, 0.0, schema.REJECTED),
            (same, 1.0, schema.ACCEPTED),
        )
    ]
    links = pd.concat([*told, links.assign(status=schema.UNREVIEWED)], ignore_index=True)
    links = links[~pd.DataFrame(np.sort(links[["a", "b"]], 1)).duplicated().to_numpy()]
    links = links.assign(holds=links["status"] != schema.REJECTED)
    standing = links[links["holds"]]
    group = chains(standing["a"].to_numpy(), standing["b"].to_numpy(), len(photo))
    judged = np.isin(group, group[np.concatenate([same, different]).ravel()])
    animal = {row: {row} for row in np.flatnonzero(judged).tolist()}
    rivals: dict[int, set[int]] = {row: set() for row in animal}
    for a, b in different.tolist():
        rivals[a].add(b)
        rivals[b].add(a)
    order = standing[judged[standing["a"]]].sort_values(
        "probability", ascending=False, kind="stable"
    )
    for row, a, b in zip(order.index, order["a"], order["b"], strict=True):
        ours, theirs = animal[a], animal[b]
        if ours is theirs:
            continue
        if {*photo[[*ours]]} & {*photo[[*theirs]]} or any(rivals[one] & theirs for one in ours):
            links.loc[row, "holds"] = False
        else:
            animal |= dict.fromkeys(ours | theirs, ours | theirs)
    links = links[links["holds"] | (links["status"] != schema.UNREVIEWED)]
    return links.sort_values(["a", "b"], ignore_index=True)

"""The order in which to review links: first those whose verdict would change the count most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_REDUNDANT_WEIGHT = 0.1  # of a link whose ends are also joined by other links. A guess


class Link(NamedTuple):
    fid: int
    ends: tuple[Any, Any]
    """The detections' ids."""
    probability: float
    judged: bool
    photos: tuple[str, str]
    lines: tuple[Any, Any]
    """Each end's flight line, or None."""


class Priority(NamedTuple):
    fid: int
    value: float
    """Roughly the expected change in the count, in animals, from a verdict on this link."""
    splits: bool
    """Whether rejecting the link would split one individual into two."""
    herd: int
    """The number of other unjudged links that share a photo and both flight lines with it."""


def priorities(links: Sequence[Link]) -> list[Priority]:
    """The unjudged links, highest value first. `links` must not include rejected ones.

    Rejecting a link adds one animal if the link is a bridge (nothing else joins its ends), so its
    expected change is the probability that it is wrong. A link between flight lines also shows how
    the herd moved, on which the herd's other links depend. The first verdict in a herd shows most
    of that, so later ones are worth less.
    """
    bridges = _bridges(links)
    herds: dict[object, list[int]] = defaultdict(list)
    for link in links:
        for herd in _herds(link):
            herds[herd].append(link.fid)
    earlier = {link.fid for link in links if link.judged}
    judged, found = set(earlier), []

    def expected_change(link: Link) -> float:
        return (1 - link.probability) * (1 if link.fid in bridges else _REDUNDANT_WEIGHT)

    for link in sorted((one for one in links if not one.judged), key=expected_change, reverse=True):
        others = {fid for herd in _herds(link) for fid in herds[herd]} - {link.fid}
        dependent, before = len(others - judged), len(others & earlier)
        value = expected_change(link) * (1 + dependent / (1 + before) ** 2)
        found.append(Priority(link.fid, value, link.fid in bridges, dependent))
        earlier.add(link.fid)
    return sorted(found, key=lambda priority: -priority.value)


def _herds(link: Link) -> Iterable[object]:
    """Keys for the herds that a link between flight lines belongs to: one per photo."""
    crosses = None not in link.lines and link.lines[0] != link.lines[1]
    return [(photo, frozenset(link.lines)) for photo in link.photos] if crosses else []


def _bridges(links: Sequence[Link]) -> set[int]:
    """The graph's bridges: the edges of a spanning forest that are on no cycle."""
    around = defaultdict(list)
    for link in links:
        for here, there in (link.ends, link.ends[::-1]):
            around[here].append((there, link.fid))
    depth: dict[Any, int] = {}
    above: dict[Any, tuple[Any, int]] = {}
    for root in around:
        if root not in depth:
            depth[root], reached = 0, [root]
            for here in reached:
                for there, fid in around[here]:
                    if there not in depth:
                        depth[there], above[there] = depth[here] + 1, (here, fid)
                        reached.append(there)
    forest = {fid for _, fid in above.values()}
    bridges = set(forest)
    for one, other in (link.ends for link in links if link.fid not in forest):
        while one != other:
            one, other = (one, other) if depth[one] >= depth[other] else (other, one)
            one, fid = above[one]
            bridges.discard(fid)
    return bridges

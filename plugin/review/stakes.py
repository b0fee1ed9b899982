"""Which links are worth a person's time: those whose verdict would move the count most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

_IF_HELD = 0.1  # a guess: the worth of a link whose ends stay joined through other links


class Link(NamedTuple):
    fid: int
    ends: tuple[Any, Any]
    """The detections' ids."""
    probability: float
    judged: bool
    photos: tuple[str, str]
    lines: tuple[Any, Any]
    """Each end's flight line, or None."""


class Stake(NamedTuple):
    fid: int
    worth: float
    """Roughly the animals by which its verdict can be expected to move the count."""
    splits: bool
    """Whether cutting it makes two animals of one."""
    herd: int
    """How many other open links cross between the same flight lines from one of its photos."""


def stakes(links: Sequence[Link]) -> list[Stake]:
    """Those that are not judged, the greatest first. Rejected links must be left out.

    Cutting a link adds one animal if nothing else joins its ends, and that happens with the
    chance that it is wrong. A match between flight lines also tells how the herd moved, on which
    its neighbours' links hang. The first verdict in a herd tells most of that, so the next
    ones count for less.
    """
    bridges = _bridges(links)
    herds: dict[object, list[int]] = defaultdict(list)
    for link in links:
        for herd in _herds(link):
            herds[herd].append(link.fid)
    told = {link.fid for link in links if link.judged}
    judged, found = set(told), []

    def own(link: Link) -> float:
        return (1 - link.probability) * (1 if link.fid in bridges else _IF_HELD)

    for link in sorted((one for one in links if not one.judged), key=own, reverse=True):
        others = {fid for herd in _herds(link) for fid in herds[herd]} - {link.fid}
        hanging, before = len(others - judged), len(others & told)
        worth = own(link) * (1 + hanging / (1 + before) ** 2)
        found.append(Stake(link.fid, worth, link.fid in bridges, hanging))
        told.add(link.fid)
    return sorted(found, key=lambda stake: -stake.worth)


def _herds(link: Link) -> Iterable[object]:
    crosses = None not in link.lines and link.lines[0] != link.lines[1]
    return [(photo, frozenset(link.lines)) for photo in link.photos] if crosses else []


def _bridges(links: Sequence[Link]) -> set[int]:
    """The links that lie on no cycle: those of a spanning forest that no other link bypasses."""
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

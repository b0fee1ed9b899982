"""Simulated animals built from ellipsoids, and their rendering from above.

Lengths are in body lengths, and angles in radians. A body faces +x, with y to its side and z up
from the ground. All proportions and colours are guesses, with deliberately wide ranges.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from skyfauna.geometry import Array

TRUNK, HEAD, LIMB, WING, TIP = range(5)
Part = tuple[Array, Array, int]
"""An ellipsoid: its centre, its three semi-axes as columns, and the index of its coat colour."""
Plan = Callable[[Generator], list[Part]]
"""A species' body plan. Each call returns one animal in a random pose."""


def _limb(start: tuple | Array, end: tuple | Array, wide: float, tall: float, tint: int) -> Part:
    """An ellipsoid from one point to another."""
    along = np.subtract(end, start) / 2
    flat = np.hypot(along[0], along[1])
    across = np.array([-along[1], along[0], 0]) / flat if flat > 1e-6 else np.array([0, 1.0, 0])
    up = np.array([-along[2] * across[1], along[2] * across[0], flat])
    axes = np.column_stack([along, across * wide, up / np.sqrt(up @ up) * tall])
    return np.add(start, along), axes, tint


def _towards(yaw: float, pitch: float) -> Array:
    return np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])


def quadruped(build: Generator) -> Plan:
    """A random species, from a slim antelope to an elephant."""
    wide, legs, neck, skull = build.uniform((0.1, 0.1, 0.06, 0.14), (0.24, 0.42, 0.32, 0.26))
    head, ear, tail = build.uniform((0.04, 0.03, 0.02), (0.085, 0.08, 0.25))
    horns, lying = build.uniform(0.08, 0.2) * (build.random() < 0.25), build.random() ** 3
    if elephant := build.random() < 0.2:
        wide, neck, head, ear, horns = build.uniform(0.19, 0.26), 0.05, 0.12, 0.2, 0

    def pose(rng: Generator) -> list[Part]:
        w, stands = wide * rng.uniform(0.88, 1.12), rng.random() > lying
        z, bend = (legs if stands else 0) + 0.8 * w, rng.normal(0, 0.025)
        parts = [
            _limb((-0.44, 0, z), (0.24, 0, z), w, w, TRUNK),
            _limb((-0.5, bend, z), (-0.12, 0, z + 0.03), 0.84 * w, 0.9 * w, TRUNK),
            _limb((-0.06, 0, z), (0.3, bend, z + 0.03), 0.74 * w, 0.95 * w, TRUNK),
            _limb(
                (-0.46, bend, z), (-0.5 - tail / 2, rng.normal(0, 0.04), z - tail), 0.02, 0.02, LIMB
            ),
        ]
        yaw, grazes = rng.normal(0, 0.35 if stands else 0.8), stands and rng.random() < 0.5
        base = np.array([0.22, bend, z + 0.03])
        poll = base + neck * _towards(yaw, rng.normal(-0.7 if grazes else 0.5, 0.2))
        face, side = _towards(1.3 * yaw, -0.9 if grazes else -0.3), _towards(yaw + np.pi / 2, 0)
        parts += [
            _limb(base - 0.6 * (poll - base), poll + 0.06 * face, 0.3 * w + 0.02, 0.08, TRUNK),
            _limb(poll - 0.03 * face, poll + skull * face, head, head, HEAD),
        ]
        if elephant:
            nose = poll + 0.7 * skull * face
            parts.append(_limb(nose, nose + 0.3 * _towards(3 * yaw, -0.7), 0.035, 0.035, HEAD))
        for sign in (-1, 1):
            tip = poll + sign * side * (head + ear * rng.uniform(0.3, 1)) - 0.3 * ear * face
            parts.append(_limb(poll, tip, 0.3 * ear, 0.5 * ear, HEAD))
            if horns:
                parts.append(
                    _limb(poll, poll + horns * (sign * side + (0, 0, 0.6)), 0.014, 0.014, TIP)
                )
            for x in (-0.36, 0.16):
                foot = x + rng.normal(0, 0.06), (sign * 0.6 * w if stands else w + 0.08), -0.02
                thick = 0.05 if elephant else 0.03
                parts.append(_limb((x, sign * 0.55 * w, z), foot, thick, thick, LIMB))
        return parts

    return pose


def bird(build: Generator) -> Plan:
    """Swimming, sitting or standing: ducks, geese, gulls, waders and penguins."""
    wide, neck, head, bill = build.uniform((0.14, 0.06, 0.055, 0.04), (0.25, 0.36, 0.1, 0.16))
    legs = build.uniform(0.05, 0.45) * (build.random() < 0.4)
    lean = build.uniform(0.5, 1.2) if legs and build.random() < 0.25 else 0.1

    def pose(rng: Generator) -> list[Part]:
        w, spine = wide * rng.uniform(0.9, 1.1), _towards(0, lean)
        middle = np.array([-0.05, 0, legs + 0.08 + 0.3 * spine[2]])
        yaw, asleep = rng.normal(0, 0.5), rng.random() < 0.15
        base = middle + 0.25 * spine
        crown = base + (
            0.16 * _towards(np.pi, 1) if asleep else neck * _towards(yaw, rng.uniform(0, 1.3))
        )
        face = _towards(np.pi if asleep else 1.5 * yaw, -0.15)
        parts = [
            _limb(middle - 0.33 * spine, middle + 0.35 * spine, w, 0.85 * w, TRUNK),
            _limb(middle - 0.52 * spine, middle, 0.45 * w, 0.06, TIP if coloured_tail else TRUNK),
            _limb(base - 0.3 * (crown - base), crown + 0.03 * face, 0.05, 0.05, HEAD),
            _limb(crown - head * face, crown + 1.3 * head * face, head, head, HEAD),
            _limb(crown, crown + (head + bill) * face, 0.025, 0.02, TIP),
        ]
        for sign in (-1, 1):
            shoulder = middle + 0.2 * spine + (0, sign * 0.55 * w, 0.4 * w)
            end = middle - 0.44 * spine + (0, sign * rng.uniform(0, 0.4) * w, 0.45 * w)
            parts.append(_limb(shoulder, end, 0.48 * w, 0.45 * w, WING))
            if legs:
                parts.append(_limb(middle, (-0.05, sign * 0.06, 0), 0.012, 0.012, LIMB))
        return parts

    coloured_tail = build.random() < 0.5
    return pose


def flier(build: Generator) -> Plan:
    """A bird in flight."""
    chord, body = build.uniform((0.05, 0.2), (0.1, 0.32))

    def pose(rng: Generator) -> list[Part]:
        z, beat, sweep = rng.uniform(0.3, 1.5), rng.normal(0, 0.5), rng.uniform(0, 0.2)
        parts = [
            _limb((-body, 0, z), (0.7 * body, 0, z), 0.06, 0.06, TRUNK),
            _limb((0, 0, z), (1.1 * body, 0, z), 0.03, 0.03, HEAD),
        ]
        for sign in (-1, 1):
            wrist = np.array([0.05, sign * 0.26 * np.cos(beat), z + 0.26 * np.sin(beat)])
            tip = wrist + np.array([-sweep, sign * 0.26, 0])
            parts += [
                _limb((0, -sign * 0.1, z), wrist + (wrist - (0, 0, z)) / 2, chord, 0.015, WING),
                _limb(wrist - (tip - wrist) / 3, tip, 0.7 * chord, 0.012, TIP),
            ]
        return parts

    return pose


def swimmer(build: Generator) -> Plan:
    """Seals, dolphins, crocodiles and, when broad, turtles."""
    wide, fin, fluke = build.uniform((0.07, 0.03, 0.03), (0.19, 0.18, 0.14))
    wide = build.uniform(0.25, 0.35) if build.random() < 0.15 else wide

    def pose(rng: Generator) -> list[Part]:
        curve, z = rng.normal(0, 0.45), 0.6 * min(wide, 0.15)

        def at(x: float) -> Array:
            return np.array([x, curve * x**2, z])

        parts = [
            _limb(at(-0.26), at(0.34), wide, z, TRUNK),
            _limb(at(-0.47), at(0.05), 0.55 * min(wide, 0.17), 0.6 * z, TRUNK),
            _limb(at(0.16), at(0.5), 0.5 * min(wide, 0.15), 0.6 * z, HEAD),
        ]
        for sign in (-1, 1):
            out = np.array([-rng.uniform(0, 0.15), sign * (wide + fin * rng.random()), -z / 2])
            parts += [
                _limb(at(0.18), at(0.18) + out, 0.04, 0.015, LIMB),
                _limb(at(-0.38), at(-0.54) + np.array([0, sign * fluke, 0]), 0.03, 0.015, LIMB),
            ]
        return parts

    return pose


def debris(build: Generator) -> Plan:
    """A hard negative: a log, a bush or a heap of stones."""
    log = build.random() < 0.35

    def pose(rng: Generator) -> list[Part]:
        if log:
            thick, fork = rng.uniform(0.015, 0.05), rng.normal(0, 0.25, (rng.integers(3), 2))
            twigs = [_limb((0, 0, 0.05), (*end, 0.1), thick / 2, thick / 2, LIMB) for end in fork]
            return [_limb((-0.6, 0, thick), (0.6, 0, thick), thick, thick, TRUNK), *twigs]
        places = rng.normal((0, 0, 0.1), (0.16, 0.14, 0.05), (rng.integers(7, 18), 3))
        return [
            _limb(at, at + rng.normal(0, (0.16, 0.16, 0.06)), *rng.uniform(0.03, 0.12, 2), tint)
            for at, tint in zip(places, rng.integers(3, size=len(places)), strict=True)
        ]

    return pose


@dataclass(frozen=True)
class Light:
    sun: Array
    """The xy offset of a point's shadow, per unit of the point's height."""
    lean: Array
    """The xy offset at which an oblique camera sees a point, per unit of its height."""
    direct: float
    """The share of the light that comes straight from the sun."""


@dataclass(frozen=True)
class Coat:
    colours: Array
    """(part, RGB)."""
    patches: Array | None
    """The second colour of a pied or striped coat."""
    patch_size: tuple[float, float]
    """The patches' size along and across the body, in body lengths."""
    mottle: float
    gloss: float


@dataclass(frozen=True)
class Sprite:
    """One rendered animal: a square of premultiplied `colour`, with its opacity in `cover`."""

    colour: Array
    cover: Array
    shadows: Array
    """Ellipses as rows of x and y from the middle, two half axes, and an angle in degrees."""


def _ellipses(centres: Array, axes: Array, drift: Array) -> tuple[Array, Array]:
    """Project the ellipsoids onto the ground along a direction, as centres and 2 x 3 axes."""
    return centres[:, :2] + centres[:, 2:] * drift, axes[:, :2] + drift[:, None] * axes[:, 2:]


def render(
    parts: list[Part], coat: Coat, light: Light, length_px: float, heading: float, rng: Generator
) -> Sprite:
    """Draw one posed animal from a height map of its parts, with shading and a coat pattern."""
    cos, sin = np.cos(heading), np.sin(heading)
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    centres, axes, tints = (np.array(column) for column in zip(*parts, strict=True))
    centres, axes = centres @ turn.T, turn @ axes
    middles, flat = _ellipses(centres, axes, light.lean)
    spread = flat @ flat.transpose(0, 2, 1) + 1e-5 * np.eye(2)
    origin = middles[0]
    half = (np.abs(middles - origin) + np.sqrt(spread[:, [0, 1], [0, 1]])).max() + 0.06
    side = int(np.ceil(2 * half * length_px))
    half, cells = side / length_px / 2, int(np.clip(2 * side, 24, max(side, 64)))

    # The height of each ellipsoid's upper surface over the picture.
    inverse = np.linalg.inv(spread)
    tie = (flat @ axes[:, 2, :, None])[..., 0]
    slope = (inverse @ tie[..., None])[..., 0]
    dome = np.sqrt(((axes[:, 2] ** 2).sum(1) - (slope * tie).sum(1)).clip(0))
    steps = ((np.arange(cells) + 0.5) / cells * 2 - 1).astype(np.float32) * np.float32(half)
    terms = np.column_stack([middles - origin, inverse.reshape(-1, 4), slope, dome, centres[:, 2]])
    x0, y0, xx, xy, _, yy, sx, sy, dome, z = terms.T.astype(np.float32)[..., None, None]
    x, y = steps - x0, steps[:, None] - y0
    inside = 1 - xx * x * x - yy * y * y - 2 * xy * x * y
    heights = np.where(inside > 0, z + sx * x + sy * y + dome * np.sqrt(inside.clip(0)), -1)
    height, top = heights.max(0), heights.argmax(0)
    cover = (height > -1).astype(np.float32)

    floor = np.float32(centres[0, 2] - 0.08)
    smooth = cv2.GaussianBlur(np.maximum(height, floor), (0, 0), cells / 60)
    dy, dx = np.gradient(smooth, 2 * half / cells)
    sun = light.sun / np.sqrt(1 + light.sun @ light.sun)
    upright = 1 / np.sqrt(1 + dx**2 + dy**2)
    lit = ((dx * sun[0] + dy * sun[1] + np.sqrt(1 - sun @ sun)) * upright).clip(0)
    shade = (1 - light.direct) * (0.55 + 0.45 * upright) + 1.25 * light.direct * lit

    def grain(along: float, across: float) -> Array:
        scale = np.array([along, across]) * cells / half / 2
        matrix = np.column_stack([turn[:2, :2].T / scale[:, None], rng.uniform(0, 16, 2)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        noise = rng.standard_normal((16, 16), np.float32)
        return cv2.warpAffine(
            noise, matrix, (cells, cells), flags=flags, borderMode=cv2.BORDER_WRAP
        )

    colour = coat.colours[tints][top] * rng.uniform(0.8, 1.2)
    if coat.patches is not None:
        pied = (4 * (grain(*coat.patch_size) - rng.uniform(-0.2, 0.7))).clip(0, 1)[..., None]
        colour += (coat.patches - colour) * pied
    shade *= 1 + coat.mottle * (grain(0.2, 0.14) + 0.8 * grain(0.06, 0.04))
    colour = colour * shade[..., None] + (coat.gloss * lit**8)[..., None]
    layers = np.dstack([colour * cover[..., None], cover]).astype(np.float32)
    layers = cv2.resize(layers, (side, side), interpolation=cv2.INTER_AREA)

    middles, flat = _ellipses(centres, axes, light.sun)
    values, vectors = np.linalg.eigh(flat @ flat.transpose(0, 2, 1))
    sizes = np.column_stack([middles - origin, np.sqrt(values.clip(0))]) * length_px
    angles = np.degrees(np.arctan2(vectors[:, 1, 0], vectors[:, 0, 0]))
    return Sprite(layers[..., :3], layers[..., 3], np.column_stack([sizes, angles]))

"""Simulated herds and flocks, drawn on crops of real ground.

All probabilities, sizes and colours here are guesses.
"""

from dataclasses import replace

import cv2
import numpy as np
from bodies import (
    HEAD,
    LIMB,
    TIP,
    WING,
    Coat,
    Light,
    Plan,
    Sprite,
    bird,
    debris,
    flier,
    quadruped,
    render,
    swimmer,
)
from numpy.random import Generator
from terrain import log_uniform

from skyfauna.geometry import Array

# RGB, from black through browns and greys to white.
_COAT_COLOURS = np.array(
    [
        *((18, 18, 22), (32, 30, 34), (45, 36, 32), (72, 50, 36), (110, 66, 40), (150, 105, 65)),
        *((185, 155, 115), (85, 85, 88), (135, 132, 130), (205, 195, 175), (240, 238, 232)),
        *((250, 250, 250), (105, 90, 72)),
    ],
    np.float32,
)
_SPRITES = 7  # animals rendered per scene. A larger herd repeats them
_LEAST_SHOWN = 0.5  # share of an animal's box that must be in the crop for it to be labelled
_FAINTEST = 9  # least contrast with smooth ground, in grey levels, for an animal to be labelled


def _coat(ground: Array, plan: object, rng: Generator) -> Coat:
    def hide() -> Array:
        return _COAT_COLOURS[rng.integers(len(_COAT_COLOURS))] * np.exp(rng.normal(0, 0.04, 3))

    base = hide()
    if rng.random() < (0.7 if plan is debris else 0.22):  # the colour of the soil that it rolls in
        base = (0.7 * ground + 0.3 * ground.mean()) * log_uniform(rng, 0.55, 1.6)
    elif rng.random() < 0.5:  # in the same light as the ground
        base = base * (ground / ground.mean()) ** 0.5 * (ground.mean() / 115) ** 0.5
    colours = base * np.exp(rng.normal(0, 0.1, (5, 1)))
    varied = 0.6 if plan in (bird, flier) else 0.2 * (plan is quadruped)
    for part in (HEAD, LIMB, WING, TIP):
        if rng.random() < varied:
            colours[part] = hide()
    size = (0.035, 0.5) if rng.random() < 0.15 else (rng.uniform(0.1, 0.35),) * 2
    patches = hide() if rng.random() < 0.22 else None
    mottle = rng.uniform(0.15, 0.4) if plan is debris else log_uniform(rng, 0.02, 0.2)
    return Coat(colours, patches, size, mottle, rng.uniform(0, 70) * (rng.random() < 0.35))


def _warm_coat(ground: Array, rng: Generator) -> Coat:
    """Fur, wool and feathers insulate, so the back may be cooler than the head and legs."""
    rise = log_uniform(rng, 28, 170)
    levels = np.full(5, rise)
    if rng.random() < 0.6:
        levels[[HEAD, LIMB]] *= rng.uniform(1.2, 3)
    colours = np.repeat(ground.mean() + levels[:, None], 3, 1)
    return Coat(colours, None, (1, 1), log_uniform(rng, 0.01, 0.1), 0)


def _places(count: int, side: int, length_px: float, rng: Generator) -> Array:
    """Random positions, each either anywhere or next to an earlier animal."""
    places = rng.uniform(0, side, (count, 2))
    gregarious, gap = rng.random(), rng.uniform(0.45, 1.3) * length_px
    for number in range(1, count):
        if rng.random() < gregarious:
            turn = rng.uniform(0, 2 * np.pi)
            step = gap * rng.uniform(0.8, 1.4) * np.array([np.cos(turn), np.sin(turn)])
            places[number] = places[rng.integers(number)] + step
    return places[((places > -length_px / 4) & (places < side + length_px / 4)).all(1)]


def with_herd(
    ground: Array,
    length_px: float,
    rng: Generator,
    thermal: bool = False,
    afloat: bool = False,
    animals: bool = True,
) -> tuple[Array, Array, Array]:
    """The picture with one species drawn on it, their boxes, and boxes for the loss to ignore."""
    side, mean = len(ground), np.array(cv2.mean(ground)[:3]) + 1
    kinds = [quadruped, bird, flier, swimmer]
    shares = [0.04, 0.72, 0.09, 0.15] if afloat else [0.68, 0.24, 0.03, 0.05]
    plan = kinds[rng.choice(4, p=shares)] if animals else debris
    pose: Plan = plan(rng)
    turns = np.exp(2j * np.pi * rng.random(2))
    sun, lean = np.column_stack([turns.real, turns.imag]) * [
        [log_uniform(rng, 0.25, 2.6)],
        [rng.random() ** 3 * 1.2],
    ]
    light = Light(
        sun, lean, 0 if thermal else rng.uniform(0.35, 0.8) * (rng.random() < 0.65) + 0.08
    )
    coats = [
        _warm_coat(mean, rng) if thermal else _coat(mean, plan, rng)
        for _ in range(1 + 2 * (rng.random() < 0.3))
    ]

    room = max((side / length_px) ** 2 / 1.3, 2)
    count = (
        int(log_uniform(rng, 1, min(room, 45) + 1)) + rng.integers(3)
        if animals
        else rng.integers(1, 5)
    )
    heading, order = rng.uniform(0, 7), rng.choice([0.25, 3, 3])
    sprites = [
        render(
            pose(rng),
            coats[rng.integers(len(coats))],
            light,
            max(
                length_px
                * (rng.uniform(0.55, 0.75) if rng.random() < 0.08 else rng.uniform(0.85, 1.15)),
                4,
            ),
            heading + rng.normal(0, order),
            rng,
        )
        for _ in range(min(count, _SPRITES))
    ]
    if thermal and rng.random() < 0.5:
        sprites = [_with_warm_flanks(one, length_px, rng.uniform(0.2, 0.9)) for one in sprites]
    darkness = 0.0 if thermal else light.direct * (rng.uniform(0, 0.6) if afloat else 1) + 0.1
    wakes = afloat and not thermal and rng.random() < 0.4
    return _composed(ground, sprites, _places(count, side, length_px, rng), darkness, wakes, rng)


def _with_warm_flanks(sprite: Sprite, length_px: float, gain: float) -> Sprite:
    rim = sprite.cover - cv2.GaussianBlur(sprite.cover, (0, 0), length_px / 14)
    return replace(sprite, colour=sprite.colour * (1 + 2 * gain * rim.clip(0))[..., None])


def _composed(
    ground: Array,
    sprites: list[Sprite],
    places: Array,
    darkness: float,
    wakes: bool,
    rng: Generator,
) -> tuple[Array, Array, Array]:
    """Draw the sprites and their shadows. Returns the picture, clear boxes and unclear boxes."""
    side, margin = len(ground), 2 * max(len(one.cover) for one in sprites)
    inner, full = np.s_[margin:-margin, margin:-margin], side + 2 * margin
    colour, cover = np.zeros((full, full, 3), np.float32), np.zeros((full, full), np.float32)
    shadow, ripples = np.zeros((2, side, side), np.uint8)
    boxes, shown = [], []
    for number, place in enumerate(places):
        sprite = sprites[number % len(sprites)]
        size = len(sprite.cover)
        x, y = (place + margin - size / 2).astype(int)
        at = np.s_[y : y + size, x : x + size]
        left, top, width, height = cv2.boundingRect((sprite.cover > 0.35).view(np.uint8))
        if not width or (cover[at] * sprite.cover).sum() > 0.14 * sprite.cover.sum():
            continue
        colour[at] = colour[at] * (1 - sprite.cover[..., None]) + sprite.colour
        cover[at] += (1 - cover[at]) * sprite.cover
        middle = np.array([x, y]) - margin + size / 2 - 0.5
        for dx, dy, first, second, angle in sprite.shadows.tolist():
            outline = (middle[0] + dx, middle[1] + dy), (2 * first, 2 * second), angle
            cv2.ellipse(shadow, outline, 255, -1)
        if wakes:
            for radius in rng.uniform(0.3, 1.1, 3) * size:
                centre = (middle + rng.normal(0, size / 8, 2)).astype(int).tolist()
                cv2.circle(ripples, centre, int(radius), int(rng.integers(4, 30)))
        box = np.array([left, top, left + width, top + height]) + np.tile([x, y], 2) - margin
        boxes.append(box.clip(0, side))
        shown.append((boxes[-1][2:] - boxes[-1][:2]).prod() / (width * height))

    soft = rng.uniform(0.5, 1.3) if darkness > 0.25 else margin / 30
    dim = darkness / 255 * cv2.GaussianBlur(shadow.astype(np.float32), (0, 0), soft)
    picture = ground * (1 - dim[..., None] * np.array([1, 0.98, rng.uniform(0.85, 1)], np.float32))
    if wakes:
        picture += cv2.GaussianBlur(ripples, (0, 0), 0.9)[..., None]
    # Add the ground's noise to the animals, so that the network cannot find them by smoothness.
    grain = ground - cv2.GaussianBlur(ground.astype(np.float32), (0, 0), 1)
    layers = cv2.GaussianBlur(
        np.dstack([colour[inner], cover[inner]]), (0, 0), rng.uniform(0.3, 0.9)
    )
    opacity = layers[..., 3:]
    picture = picture * (1 - opacity) + layers[..., :3] + grain * opacity * rng.uniform(0, 0.6)
    picture = picture.clip(0, 255).astype(np.uint8)

    change = cv2.absdiff(picture, ground).max(2)
    roughness = (ground - cv2.blur(ground, (15, 15)).astype(np.float32))[::3, ::3].std()
    # A tiny animal has no recognisable shape, so it needs more contrast to be labelled.
    faintest = _FAINTEST + roughness * np.interp(margin / 3, [8, 20], [1.3, 0.4])
    clear = np.array(
        [
            share > _LEAST_SHOWN and np.sqrt((change[y0:y1, x0:x1] ** 2.0).mean()) > faintest
            for (x0, y0, x1, y1), share in zip(boxes, shown, strict=True)
        ],
        bool,
    )
    every = np.array(boxes, float).reshape(-1, 4)
    return picture, every[clear], every[~clear]

"""Simulated thermal tiles: warm bodies on the texture of real ground."""

import cv2
import numpy as np

from skyfauna.geometry import Array
from skyfauna.simulate.pictures import animal, paint, warm


def thermal_scene(
    rng: np.random.Generator, ground_rgb: Array, animals: int, length_px: float
) -> tuple[Array, Array]:
    """A white-hot picture the size of `ground_rgb`, and the boxes of up to so many animals."""
    size = np.array(ground_rgb.shape[1::-1])
    texture = cv2.GaussianBlur(ground_rgb.mean(2), (0, 0), rng.uniform(0.7, 2))
    cold, relief = rng.uniform(50, 110), np.exp(rng.uniform(np.log(2), np.log(22)))
    grey = cold + (texture - texture.mean()) / (texture.std() + 1) * relief
    picture = np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)
    hot = cold + rng.uniform(35, 130)
    for _ in range(rng.integers(4)):  # birds and hares: warm, and too small
        cv2.circle(picture, rng.integers(size).tolist(), int(rng.integers(1, 4)), [hot] * 3, -1)
    places: list[Array] = []
    boxes = []
    for _ in range(animals):
        beside = places and rng.random() < 0.6
        place = places[-1] + rng.normal(0, length_px, 2) if beside else rng.uniform(5, size - 5)
        crowded = any(np.linalg.norm(place - other) < 0.7 * length_px for other in places)
        if crowded or (place < 5).any() or (place > size - 5).any():
            continue
        places.append(place)
        body = warm(animal(rng), hot * rng.uniform(0.9, 1.1))
        length, heading = length_px * rng.uniform(0.8, 1.2), rng.uniform(0, 2 * np.pi)
        boxes.append(paint(picture, body, (place[0], place[1]), length, heading))
    blurred = cv2.GaussianBlur(picture[..., 0].astype(np.float32), (0, 0), rng.uniform(0.6, 1.3))
    noisy = (blurred + rng.normal(0, rng.uniform(0.5, 2), blurred.shape)).clip(0, 255)
    return np.dstack([noisy.astype(np.uint8)] * 3), np.array(boxes, float).reshape(-1, 4)

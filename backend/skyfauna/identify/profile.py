"""The features that identify takes from one picture. None of them depends on the gallery."""

from dataclasses import dataclass

import cv2
import numpy as np

from skyfauna.geometry import Array
from skyfauna.identify.body import Body, colours_of, mask_of, weights_of
from skyfauna.identify.embedding import PATCH_PX, Dino
from skyfauna.identify.keypoints import PATCHES, STRIPES, Keypoints, keypoints_of, with_area

# A picture is resized to the area of a square with this side. Guesses, kept small for speed.
_EMBEDDED_PX = 126  # for DINOv2
_GREY_PX = 208  # for texture
_COLOUR_PX = 64  # for the colour histogram
QUARTERS = 4


@dataclass(frozen=True)
class Profile:
    keypoints: list[Keypoints]
    """One set per scale."""
    body: Body
    headings: Array
    """DINOv2's class token, after each number of quarter turns anticlockwise."""
    vectors: dict[str, Array]
    """The embedding for each cue, of shape (part, channel)."""

    def arrays(self) -> dict[str, Array]:
        named = {"grey": self.body.grey, "mask": self.body.mask, "headings": self.headings}
        vectors = {f"vector {cue}": one for cue, one in self.vectors.items()}
        return named | vectors | Keypoints.arrays(self.keypoints)

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> "Profile":
        cues = sorted(name.removeprefix("vector ") for name in arrays if name.startswith("vector "))
        vectors = {cue: arrays[f"vector {cue}"] for cue in cues}
        body = Body(arrays["grey"], arrays["mask"])
        return cls(Keypoints.of(arrays), body, arrays["headings"], vectors)


def profile_of(rgb: Array, dino: Dino) -> Profile:
    """The look is the mean over four headings, so it hardly depends on the heading."""
    sized = with_area(rgb, _EMBEDDED_PX, PATCH_PX)
    seen: dict[int, tuple[Array, ...]] = {}
    for turns in (0, 2), (1, 3):  # each pair has one shape
        tokens = dino.tokens(np.stack([np.rot90(sized, n) for n in turns]))
        seen |= dict(zip(turns, zip(*tokens, strict=True), strict=True))
    headings = np.stack([seen[n][0] for n in range(QUARTERS)])
    patches = np.mean([np.rot90(seen[n][1], -n, (1, 2)) for n in range(QUARTERS)], 0)
    mask = mask_of(patches[-1])
    pooled = weights_of(mask, mask.shape) @ patches.reshape(len(patches), mask.size, -1)
    return Profile(
        [keypoints_of(rgb, scale) for scale in (PATCHES, STRIPES)],
        Body(cv2.cvtColor(with_area(rgb, _GREY_PX), cv2.COLOR_RGB2GRAY), mask),
        headings,
        {
            "look": np.vstack([headings.mean(0), pooled]),
            "colour": colours_of(with_area(rgb, _COLOUR_PX), mask)[None],
        },
    )

"""What is learnt from a gallery, kept in a hidden file in its folder until its pictures change."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from skyfauna import __version__
from skyfauna.errors import UserError
from skyfauna.events import Reporter
from skyfauna.files import within_limit
from skyfauna.geometry import Array
from skyfauna.identify.comparison import KEYPOINTS, TEXTURES, Comparison
from skyfauna.identify.probabilities import Weights
from skyfauna.identify.profile import Profile
from skyfauna.outputs import replacing

KEPT = ".adaptation.safetensors"
_LIMIT_MB = 100  # three times what the largest gallery needs
_METHOD = 2  # raise it when the cues or the weights change their meaning


def adapted(
    gallery: Sequence[Profile], who: Array, folder: Path | None, reporter: Reporter
) -> tuple[Comparison, Weights]:
    """Fit the cues to a gallery, or load the earlier fit. With no folder, nothing is saved."""
    cues = [*KEYPOINTS, *TEXTURES, *gallery[0].vectors]
    key = _key(gallery, who)
    kept = _read(folder / KEPT, key) if folder else {}
    comparison = Comparison(gallery, who, kept)
    if not kept:
        learnt = Weights.learnt(comparison.trials(reporter), cues)
        kept = comparison.cells() | {
            "weights": np.array([*learnt.of_cue.values(), learnt.clear_share])
        }
        if folder:
            _write(folder / KEPT, kept, key, reporter)
    comparison.use(np.arange(len(gallery)))
    *weights, clear_share = kept["weights"].tolist()
    return comparison, Weights(dict(zip(cues, weights, strict=True)), clear_share)


def _key(gallery: Sequence[Profile], who: Array) -> bytes:
    """A hash of the features, so it changes with the pictures, their individuals or the models."""
    digest = hashlib.sha256(repr((__version__, _METHOD, who.tolist())).encode())
    for one in gallery:
        for _, values in sorted(one.arrays().items()):
            digest.update(values.tobytes())
    return digest.digest()


def _checksum(arrays: dict[str, Array], key: bytes) -> Array:
    """A checksum that differs for another gallery, and for a damaged file."""
    return np.frombuffer(hashlib.sha256(key + safetensors.numpy.save(arrays)).digest(), np.uint8)


def _read(file: Path, key: bytes) -> dict[str, Array]:
    with suppress(OSError, UserError, SafetensorError, KeyError):
        arrays = safetensors.numpy.load(within_limit(file, _LIMIT_MB).read_bytes())
        if np.array_equal(arrays.pop("checksum"), _checksum(arrays, key)):
            return arrays
    return {}


def _write(file: Path, arrays: dict[str, Array], key: bytes, reporter: Reporter) -> None:
    try:
        with replacing(file) as scratch:
            scratch.write_bytes(
                safetensors.numpy.save(arrays | {"checksum": _checksum(arrays, key)})
            )
    except (OSError, UserError) as error:
        reporter.warning(f"Each run will adapt to the gallery again. {error}")

"""A trained UniReID model as an embedding function, for identify and link."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from skyfauna.events import Reporter
from skyfauna.files import hash_of_files
from skyfauna.geometry import Array
from skyfauna.hub import runtime
from skyfauna.identify.embedding import Embed


def guided(
    folder: Path, clues: Sequence[str], triplet: Sequence[Array], device: str, reporter: Reporter
) -> tuple[Embed, str]:
    """The embedding function and its cache key. The model is loaded at the first picture."""
    from skyfauna.identify.unireid import DESIGN, WEIGHTS, Guided, load_unireid

    @cache
    def embed() -> Guided:
        return Guided(load_unireid(folder, reporter).to(runtime(device)[0]), clues, triplet)

    if not (folder / DESIGN).is_file():
        embed()  # raises the error that names the missing file
    guidance = repr((clues, [hashlib.sha256(one.tobytes()).hexdigest() for one in triplet]))
    key = hash_of_files(guidance, [folder / DESIGN, folder / WEIGHTS])
    return lambda pictures: embed()(pictures)[:, None], key

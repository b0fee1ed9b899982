"""The `openwildlife` detector: any MM-Grounding-DINO, imported, downloaded or trained here."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import GROUNDING_WEIGHTS, Description
from skyfauna.detect.interface import Boxes, Detector
from skyfauna.detect.spotter import calibrated, taught_size
from skyfauna.files import hash_of_files
from skyfauna.hub import registry, runtime
from skyfauna.imagery.pixels import Pixels
from skyfauna.species import Species

if TYPE_CHECKING:
    from skyfauna.detect.openwildlife_network import Grounder


def as_published() -> Description:
    """How the authors run their model: tiles are not resized, and scores not calibrated."""
    entry = registry()["openwildlife"]
    base = {"tile_px": entry["tile_px"], "zoom": 1, "overlap": entry["overlap"]}
    return Description(
        "openwildlife", [], entry["animal_px"], None, entry["threshold"], (1, 0), base=base
    )


class OpenWildlife(Detector):
    stretches = False

    def __init__(
        self,
        folder: Path,
        description: Description,
        species: Sequence[Species],
        descriptions: Sequence[str] | None,
        device: str,
        length_m: float | None,
    ) -> None:
        """With `descriptions`, one a species, the captions are sentences.

        With `length_m`, imagery is scaled so that such an animal has the size that it knows best.
        """
        self._folder, self._description, self._device = folder, description, device
        self.descriptions, self.labels = descriptions, [one.label for one in species]
        self.name, self.threshold, base = folder.name, description.threshold, description.base or {}
        self.tile_px, self.pixel_scale = int(base["tile_px"]), float(base["zoom"])
        self.overlap = base.get("overlap")
        self.animal_px = description.length_px * self.pixel_scale
        self.knows_size = bool(description.gsd_m or length_m)
        self.species = [taught_size(description, length_m)] if self.knows_size else species
        files = [folder / name for name in GROUNDING_WEIGHTS]
        self.model_hash = hash_of_files(description.text(), files)
        self.cache_key = repr((self.model_hash, self.labels, descriptions))

    @cached_property
    def _grounder(self) -> "Grounder":
        from skyfauna.detect.openwildlife_network import Grounder
        from skyfauna.grounding.captions import Captioner
        from skyfauna.grounding.weights import load_network

        device, dtype = runtime(self._device)
        network = load_network(self._folder).to(device)
        most = network.config.max_text_len
        captioner = Captioner(network.tokenizer, most, self.labels, self.descriptions)
        padded_px = self.tile_px if self._description.classes else 0
        grounder = Grounder(network, captioner.split(range(len(self.labels))), dtype, padded_px)
        del network.detector.model.text_backbone
        return grounder

    def load(self) -> Capacity:
        """A tile is large enough to keep every core, or a GPU, busy."""
        _ = self._grounder
        return Capacity()

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return [self._grounder.tile(tile.rgb) for tile in tiles]

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return calibrated(boxes, self._description.calibration)

"""The `openwildlife` detector: any MM-Grounding-DINO, imported, downloaded or trained here."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skyfauna.descriptions import descriptions_of
from skyfauna.detect.calibration import calibrated
from skyfauna.detect.capacity import Capacity
from skyfauna.detect.folder import DESCRIPTION, Description, Model
from skyfauna.detect.interface import Boxes
from skyfauna.events import Reporter
from skyfauna.hub import registry, runtime
from skyfauna.imagery.pixels import Pixels
from skyfauna.settings import DetectSettings
from skyfauna.species import look_up, species_to_find

if TYPE_CHECKING:
    from skyfauna.detect.openwildlife_network import Grounder


class OpenWildlife(Model):
    kind, model_type = "openwildlife", "mm-grounding-dino"
    weights = "model.safetensors", "config.json"
    reads_descriptions, stretches = True, False

    def __init__(self, folder: Path, settings: DetectSettings, reporter: Reporter) -> None:
        """With --length, imagery is scaled to show the animals at the model's best size."""
        super().__init__(folder, settings, reporter)
        described, base = self.description, self.description.base or {}
        if settings.find or not described.classes:
            species = species_to_find(settings.find, settings.length)
        else:
            species = [look_up(name) for name in described.classes]
        self.name = settings.model if settings.model in registry() else folder.name
        self.labels, learnt = [one.label for one in species], dict(base.get("descriptions") or {})
        self.descriptions = descriptions_of(self.labels, settings, learnt, reporter)
        self.tile_px, self.pixel_scale = int(base["tile_px"]), float(base["zoom"])
        self.overlap, self.animal_px = base.get("overlap"), described.length_px * self.pixel_scale
        self.knows_size = bool(described.gsd_m or settings.length)
        self.species = [described.species(*settings.length[:1])] if self.knows_size else species
        self.cache_key = repr((self.model_hash, self.labels, self.descriptions))

    @classmethod
    def describe(cls, folder: Path) -> Description:
        return super().describe(folder) if (folder / DESCRIPTION).exists() else cls.as_published()

    @classmethod
    def as_published(cls) -> Description:
        """The authors' own settings: tiles are not resized, and scores are not calibrated."""
        entry = registry()[cls.kind]
        base = {"tile_px": entry["tile_px"], "zoom": 1, "overlap": entry["overlap"]}
        size_px, threshold = entry["animal_px"], entry["threshold"]
        return Description(cls.kind, [], size_px, None, threshold, (1, 0), base=base)

    @cached_property
    def _grounder(self) -> "Grounder":
        from skyfauna.detect.openwildlife_network import Grounder
        from skyfauna.grounding.captions import Captioner
        from skyfauna.grounding.weights import load_network

        device, dtype = runtime(self.device)
        network = load_network(self.folder).to(device)
        most = network.config.max_text_len
        captioner = Captioner(network.tokenizer, most, self.labels, self.descriptions)
        padded_px = self.tile_px if self.description.classes else 0
        grounder = Grounder(network, captioner.split(range(len(self.labels))), dtype, padded_px)
        del network.detector.model.text_backbone
        return grounder

    def load(self) -> Capacity:
        """One tile at a time, since a tile is large enough to occupy every core or a GPU."""
        _ = self._grounder
        return Capacity()

    def detect(self, tiles: Sequence[Pixels]) -> list[Boxes]:
        return [self._grounder.tile(tile.rgb) for tile in tiles]

    def refine(self, boxes: Boxes, tile: Pixels) -> Boxes:
        return calibrated(boxes, self.description.calibration)

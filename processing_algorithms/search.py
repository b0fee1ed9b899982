from typing import ClassVar

from .imagery import ImageryAlgorithm


class Search(ImageryAlgorithm):
    command = "search"
    title = "Search for animals"
    advice = (
        "Animals gather, so the search samples photos at random and then spreads out from each one "
        "that holds any. It visits rich photos on purpose: do not scale a partial count up by area."
    )
    layer_label = "Or a footprints layer"
    layers = ("footprints", "route", "detections", "coverage")
    figures: ClassVar = {"detections": "Detections found", "processed": "Images looked at"}

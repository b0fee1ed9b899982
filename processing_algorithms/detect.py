from typing import ClassVar

from .imagery import ImageryAlgorithm


class Detect(ImageryAlgorithm):
    command = "detect"
    title = "Detect animals"
    instructions = (
        "Each detection has a score, which is roughly the probability that it is an animal. Check "
        "the detections in Review, or set their status to accepted or rejected. For overlapping "
        "photos, run Link sightings next, to count each animal once.\n\n"
        "Results are cached, so trying another threshold is quick."
    )
    layers = ("detections", "coverage")
    figures: ClassVar = {"detections": "Detections found", "failed": "Images that failed"}

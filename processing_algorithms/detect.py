from typing import ClassVar

from .imagery import ImageryAlgorithm


class Detect(ImageryAlgorithm):
    command = "detect"
    title = "Detect animals"
    advice = (
        "Each box has a score: about the chance that it holds an animal. To judge a box, set its "
        "status to accepted or rejected. For photos, follow with Link sightings to get a count.\n\n"
        "Results are cached, so trying another threshold is quick."
    )
    layers = ("detections", "coverage")
    figures: ClassVar = {"detections": "Detections found", "failed": "Images that failed"}

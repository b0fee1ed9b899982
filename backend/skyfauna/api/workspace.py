"""The view and rank commands, which the review workspace uses."""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter, counted
from skyfauna.files import Location
from skyfauna.outputs import check_output, replacing
from skyfauna.report.viewer import Viewer
from skyfauna.survey.reader import open_context, open_survey, path_of
from skyfauna.teach.new_scores import ranked


def view(
    survey: Location, reporter: Reporter = QUIET, requests: Iterable[str] | None = None
) -> Result:
    """Answer each JSON line of standard input with a picture, or with a box's place on the map."""
    viewer = Viewer(open_context(path := path_of(survey) or Path()), path.parent)
    return served(viewer.answer, requests)


def served(answering: Callable[[Any], dict[str, Any]], requests: Iterable[str] | None) -> Result:
    """Print a JSON answer to each JSON request, by default from standard input."""
    for line in sys.stdin if requests is None else requests:
        try:
            answer = answering(json.loads(line))
        except UserError as error:
            answer = {"problem": str(error)}
        print(json.dumps({"event": "answer", **answer}), flush=True)
    return Result([])


def rank(detections: Location, output: Location, model: str, reporter: Reporter = QUIET) -> Result:
    """Score the unreviewed detections with a taught model, and put them in a new order."""
    check_output(Path(output), [path_of(detections)], (".json",))
    ranks = ranked(open_survey(detections), model, reporter)
    with replacing(Path(output)) as scratch:
        ranks.to_json(scratch, orient="records")
    return Result([f"Ranked {counted(len(ranks), 'detection')}."], {}, Path(output))

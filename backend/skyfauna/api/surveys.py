"""The survey command, and its stages as commands: detect, search and link."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skyfauna.api.destination import destination, saved
from skyfauna.api.detection import prepared_run
from skyfauna.api.results import Result
from skyfauna.errors import UserError
from skyfauna.estimate.stage import count_of
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location, several
from skyfauna.footprints.extent import extent_of
from skyfauna.imagery.photo import Photo
from skyfauna.intake.footprints import with_footprints
from skyfauna.intake.run import run_summary
from skyfauna.labels.coco import write_results
from skyfauna.layers import schema
from skyfauna.layers.writer import FORMATS
from skyfauna.link.stage import check_linkable, linked
from skyfauna.search.imagery import searched, shared_out
from skyfauna.search.replay import replayed
from skyfauna.settings import DetectSettings, FootprintSettings, LinkSettings, SearchSettings
from skyfauna.survey.reader import Surveyish, open_survey
from skyfauna.survey.writer import taking_over
from skyfauna.tables import is_table

Inputs = Surveyish | Sequence[Surveyish]


def survey(
    inputs: Inputs,
    output: Location | None,
    detection: DetectSettings,
    searching: SearchSettings = SearchSettings(),
    linking: LinkSettings = LinkSettings(),
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Place, search, detect and link. Writes survey.gpkg, with every layer, in `output`."""
    sources, others = several(inputs), [placement.log, detection.area, searching.prior]
    path, earlier = destination(output and Path(output, "survey.gpkg"), [*sources, *others])
    with prepared_run(
        sources, detection, placement, reporter, earlier.review, searching.budget
    ) as run:
        made = taking_over(searched(run, searching), earlier)
    if len(made.footprints):
        made = replace(made, gaps=extent_of(made.footprints).gaps)
    made = shared_out(linked(made, linking, reporter, detection.device))
    (summary, figures), count = run_summary(made), count_of(made)
    found = [*dict.fromkeys([*summary, *count.in_words()])], figures | count.figures()
    found[1]["seen"] = count.seen
    return saved(made.noting(partial=count.partial), path, found, reporter)


def detect(
    inputs: Inputs,
    output: Location | None,
    detection: DetectSettings,
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Find animals in every image.

    `prepared_run` opens the imagery. `Run.detect_all` plans the tiles, runs inference on them and
    merges their boxes. `saved` writes the survey, with any verdicts that the output already had.
    """
    sources, others = several(inputs), [placement.log, detection.area]
    path, earlier = destination(output, [*sources, *others], (*FORMATS, ".json"))
    if path and path.suffix.lower() == ".json":
        if [Path(str(source)).suffix.lower() for source in sources] != [".json"]:
            raise UserError(f"{path}: a COCO results list needs one COCO file as the input.")
        placement = replace(placement, align=False)  # COCO results have no ground positions
    with prepared_run(sources, detection, placement, reporter, earlier.review) as run:
        made = taking_over(run.detect_all(), earlier)
    if not (path and path.suffix.lower() == ".json" and run.imagery.coco):
        return saved(made, path, run_summary(made), reporter)
    for row in made.coverage[made.coverage["state"] == schema.FAILED].itertuples():
        raise UserError(
            f"{row.image}: {row.problem}. In {path.name} it would look like an image with no "
            "animals. Repair or remove it, or write a .gpkg, which lists failed images."
        )
    write_results(made.detections, run.imagery.coco, path)
    return Result(*run_summary(made), path, survey=made)


def search(
    inputs: Inputs,
    output: Location | None = None,
    detection: DetectSettings = DetectSettings(),
    searching: SearchSettings = SearchSettings(),
    placement: FootprintSettings = FootprintSettings(),
    replay: str | None = None,
    reporter: Reporter = QUIET,
) -> Result:
    """Find animals in the images that an adaptive search selects.

    `replay` names a column of known counts on which to simulate the search, without a detector.
    """
    from skyfauna.report.curve import save_discovery

    sources, others = several(inputs), [placement.log, detection.area, searching.prior]
    path, earlier = destination(output, [*sources, *others])
    if replay:
        if len(sources) != 1 or detection.find:
            raise UserError("--replay takes one table or layer of counts, and no --find.")
        made, (summary, figures) = replayed(str(sources[0]), replay, searching)
    else:
        if table := next((one for one in sources if is_table(str(one))), None):
            raise UserError(f"{table} is a table. Name its column of counts with --replay.")
        with prepared_run(
            sources, detection, placement, reporter, earlier.review, searching.budget
        ) as run:
            kinds = {isinstance(image, Photo) for image in run.imagery.images}
            if len(kinds) > 1 and path and path.suffix.lower() != ".gpkg":
                raise UserError(f"{path}: a search of photos and rasters together needs a .gpkg.")
            made = shared_out(taking_over(searched(run, searching, always=True), earlier))
        made = replace(made, main="footprints" if made.units is None else "units")
        summary, figures = run_summary(made)
    if figures["partial"]:
        summary.append("Do not scale this count up by area. `estimate` gives a valid total.")
    result = saved(made, path, (summary, figures), reporter)
    if path:
        save_discovery(curve := path.with_suffix(".discovery.png"), made.discovery)
        figures["curve"] = str(curve.absolute())
    return result


def link(
    detections: Surveyish,
    output: Location | None = None,
    footprints: Surveyish | None = None,
    linking: LinkSettings = LinkSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Link the sightings of each animal, in overlapping photos and across flight lines."""
    path, earlier = destination(output, [detections, footprints])
    check_linkable(given := open_survey(detections, earlier.review))
    made = linked(taking_over(with_footprints(given, footprints), earlier), linking, reporter)
    count = count_of(made)
    return saved(made, path, (count.in_words(), count.figures()), reporter)

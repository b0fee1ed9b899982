"""The detect and search commands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skyfauna.api.looking import NOT_VISITED, Looking, looked_at, looking
from skyfauna.api.results import Result, save
from skyfauna.detect.layer import Unused
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.footprints.view import View
from skyfauna.geometry import centres_lonlat, flatten
from skyfauna.imagery.photo import Photo
from skyfauna.labels.coco import write_results
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.writing import FORMATS, check_layers_output
from skyfauna.search import order
from skyfauna.search.layer import route_layer, with_visits
from skyfauna.settings import DetectSettings, FootprintSettings, SearchSettings


def detect(
    inputs: Sequence[Location],
    output: Location,
    detection: DetectSettings,
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Find animals in every image."""
    output = Path(output)
    check_layers_output(output, [*inputs, placement.log, detection.area], (*FORMATS, ".json"))
    if as_coco := output.suffix.lower() == ".json":
        if [Path(source).suffix.lower() for source in inputs] != [".json"]:
            raise UserError(f"{output}: a COCO results list needs one COCO file as the input.")
        placement = replace(placement, align=False)  # it holds no places
    with looking(inputs, detection, placement, reporter) as run:
        run.expect(run.imagery.images)
        run.at(run.imagery.images)
        layers = run.layers({})
    shown = []
    if as_coco and run.imagery.coco:
        _refuse_gaps(layers, output)
        write_results(layers.frames["detections"], run.imagery.coco, output)
    else:
        shown = save(layers, output, put_back=True)
    return Result(*looked_at(layers.frames), output, shown)


def _refuse_gaps(layers: Layers, output: Path) -> None:
    coverage = layers.frames["coverage"]
    for row in coverage[coverage["state"] == schema.FAILED].itertuples():
        raise UserError(
            f"{row.image}: {row.problem}. In {output.name} it would look like an image with no "
            "animals. Mend or remove it, or write a .gpkg, which lists failed images."
        )


def search(
    inputs: Sequence[Location],
    output: Location,
    detection: DetectSettings,
    searching: SearchSettings = SearchSettings(),
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Find animals in the photos that a search chooses, and record its order."""
    output = Path(output)
    check_layers_output(output, [*inputs, placement.log, detection.area])
    with looking(inputs, detection, placement, reporter) as run:
        if not run.imagery.layers():
            raise UserError(f"{inputs[0]}: a search needs photos that can be placed on the ground.")
        layers = searched(run, searching)
    layers.frames = {"footprints": layers.frames["footprints"]} | layers.frames
    return Result(*looked_at(layers.frames), output, save(layers, output, put_back=True))


def searched(run: Looking, settings: SearchSettings) -> Layers:
    """Search the placed photos. Rasters, and imagery with no footprints at all, are read whole."""
    images, footprints = run.imagery.images, run.imagery.layers().get("footprints")
    photos = [image for image in images if isinstance(image.georeference, View)]
    if footprints is None or not photos:
        if settings.budget < 1:
            raise UserError("--budget needs photos that can be placed on the ground.")
        run.expect(images)
        run.at(images)
        return run.layers({})
    rows, names = footprints.set_index("image"), [photo.location for photo in photos]
    rasters = [image for image in images if not isinstance(image, Photo)]
    run.expect(photos, order.budget_of(len(photos), settings) / len(photos))
    run.expect(rasters)
    centres_m = flatten(centres_lonlat(rows.geometry[names]))
    visits = order.search(centres_m, lambda some: run.at([photos[i] for i in some]), settings)
    run.at(rasters)
    phases = {names[visit.image]: visit.phase for visit in visits}
    # Animals in a photo with no place could not be told from those in its neighbours.
    left_out = [
        Unused(image.location, schema.SKIPPED, NOT_VISITED, image)
        if image.georeference
        else Unused(image.location, schema.FAILED, rows["problem"][image.location])
        for image in images
        if isinstance(image, Photo) and image.location not in phases
    ]
    layers = run.layers(phases, left_out)
    visited = with_visits(footprints, names, visits)
    layers.frames |= {"footprints": visited, "route": route_layer(visited)}
    layers.record |= {"search": settings.record()}
    return layers

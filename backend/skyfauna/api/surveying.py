"""The survey command: the whole chain in one step."""

from collections.abc import Sequence
from pathlib import Path

from skyfauna.api.linking import count_of, linked
from skyfauna.api.looking import looked_at, looking
from skyfauna.api.results import Result, save
from skyfauna.api.searching import searched
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.footprints.extent import extent_of
from skyfauna.layers.reviews import reviews_at, with_reviews
from skyfauna.layers.writing import check_layers_output
from skyfauna.settings import DetectSettings, FootprintSettings, LinkSettings, SearchSettings


def survey(
    inputs: Sequence[Location],
    output: Location,
    detection: DetectSettings,
    searching: SearchSettings = SearchSettings(),
    linking: LinkSettings = LinkSettings(),
    placement: FootprintSettings = FootprintSettings(),
    reporter: Reporter = QUIET,
) -> Result:
    """Place, search, detect and link. The folder `output` gets survey.gpkg, with every layer."""
    geopackage = Path(output, "survey.gpkg")
    check_layers_output(geopackage, inputs)
    with looking(inputs, detection, placement, reporter) as run:
        layers = searched(run, searching)
    if "footprints" in layers.frames:
        layers.frames["gaps"] = extent_of(layers.frames["footprints"]).gaps
    layers = with_reviews(layers, reviews_at(geopackage), put_back=True)
    layers = linked(layers, linking, detection.device, reporter)
    (looked, of_looking), (counted, of_counting) = looked_at(layers.frames), count_of(layers.frames)
    figures = of_looking | of_counting
    layers.record |= {"partial": figures["partial"]}
    return Result(looked + counted, figures, geopackage, save(layers, geopackage))

"""The detect command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skyfauna.api.inputs import tiles_joined
from skyfauna.api.looking import looked_at, looking
from skyfauna.api.results import Result, save
from skyfauna.errors import UserError
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.labels.coco import write_results
from skyfauna.layers import schema
from skyfauna.layers.reading import Layers
from skyfauna.layers.writing import FORMATS, check_layers_output
from skyfauna.settings import DetectSettings, FootprintSettings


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
    with looking(tiles_joined(inputs, reporter), detection, placement, reporter) as run:
        run.expect(run.imagery.images)
        run.at(run.imagery.images)
        layers = run.layers()
    shown = []
    if as_coco and run.imagery.coco:
        _refuse_gaps(layers, output)
        write_results(layers.frames["detections"], run.imagery.coco, output)
    else:
        shown = save(layers, output, put_back=True)
    return Result(*looked_at(layers), output, shown)


def _refuse_gaps(layers: Layers, output: Path) -> None:
    coverage = layers.frames["coverage"]
    for row in coverage[coverage["state"] == schema.FAILED].itertuples():
        raise UserError(
            f"{row.image}: {row.problem}. In {output.name} it would look like an image with no "
            "animals. Mend or remove it, or write a .gpkg, which lists failed images."
        )

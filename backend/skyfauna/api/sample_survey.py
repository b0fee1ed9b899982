"""The simulate and demo commands."""

from pathlib import Path

from skyfauna.api.labels import evaluate
from skyfauna.api.results import Result
from skyfauna.api.surveys import detect, survey
from skyfauna.errors import UserError
from skyfauna.estimate.stage import count_of
from skyfauna.events import QUIET, Reporter
from skyfauna.files import Location
from skyfauna.layers.project import write_project
from skyfauna.outputs import check_output, replacing
from skyfauna.settings import DetectSettings, SimulateSettings
from skyfauna.simulate import flight
from skyfauna.survey.reader import open_survey


def simulate(
    output: Location, simulation: SimulateSettings = SimulateSettings(), reporter: Reporter = QUIET
) -> Result:
    """Write a small simulated survey, with its truth, into the folder `output`."""
    folder = Path(output)
    check_output(folder / flight.TRUTH, ())
    real = [file for file in folder.glob(f"{flight.PHOTOS}/*") if not file.match("SIM_*")]
    if real or ((folder / flight.ORTHOMOSAIC).exists() and not (folder / flight.TRUTH).exists()):
        raise UserError(f"{folder} already holds imagery. Choose another folder.")
    with replacing(folder / flight.TRUTH) as scratch:
        seen = flight.simulate(scratch.parent, simulation, reporter)
    summary = f"Simulated {simulation.animals} {flight.SPECIES}. The photos show {seen} of them."
    return Result([summary], {"animals": simulation.animals, "photographed": seen}, folder)


def demo(
    output: Location, simulation: SimulateSettings = SimulateSettings(), reporter: Reporter = QUIET
) -> Result:
    """Run the real chain on a simulated survey, and leave a QGIS project and a map picture."""
    from skyfauna.report.picture import save_map

    folder, wanted = Path(output), DetectSettings(find=(flight.SPECIES,))
    if (folder / "survey.gpkg").exists() and not (folder / flight.TRUTH).exists():
        raise UserError(f"{folder} holds a survey, which would be lost. Choose another folder.")
    true = simulate(folder, simulation, reporter).figures
    mosaic, geopackage = folder / flight.ORTHOMOSAIC, folder / "survey.gpkg"
    counted = survey([folder / flight.PHOTOS], folder, wanted, reporter=reporter)
    found = counted.figures
    in_mosaic = detect([mosaic], folder / "orthomosaic.gpkg", wanted, reporter=reporter).figures
    scored = evaluate(geopackage, folder / flight.TRUTH, reporter=reporter).figures
    counts = f"{found['individuals']} found, {true['photographed']} true"
    title, made = f"Simulated survey of {flight.SPECIES}: {counts}", open_survey(geopackage)
    shown = "individuals", "detections"
    write_project(folder / "demo.qgs", title, made.layers, geopackage, mosaic, shown)
    save_map(folder / "map.png", title, made, count_of(made).animals, mosaic)
    summary = [
        "This survey is simulated. The model and every stage run on it are the real ones.",
        f"Sightings in the photos:  {found['sightings']} found, {scored['true']} true",
        f"Individuals, once linked: {counts}",
        f"In the orthomosaic:       {in_mosaic['detections']} found, {true['animals']} true",
        f"Open {folder / 'demo.qgs'} in QGIS, or look at {folder / 'map.png'}.",
    ]
    figures = {"simulated": True, "found": found["individuals"], "true": true["photographed"]}
    figures |= {"in_mosaic": in_mosaic["detections"], "f1": scored["f1"]}
    return Result(summary, figures | {"survey": str(geopackage.absolute())}, folder, counted.layers)

"""The commands as data, from which the CLI, the plugin's schema and the reference are made."""

from dataclasses import Field, dataclass, field
from typing import Any

from skyfauna.settings import (
    AuditSettings,
    DetectSettings,
    EstimateSettings,
    EvaluateSettings,
    ExportSettings,
    FootprintSettings,
    IdentifySettings,
    ImportSettings,
    LabelSettings,
    LinkSettings,
    ReportSettings,
    SearchSettings,
    Settings,
    SimulateSettings,
    SiteSettings,
    TeachSettings,
    TrainSettings,
    TrendSettings,
    options_of,
)


@dataclass(frozen=True)
class Parameter:
    """An argument of the API function that is not a setting."""

    name: str
    help: str
    annotation: Any = str
    flags: tuple[str, ...] = ()
    """Empty for a positional argument."""
    default: Any = ...
    shown_as: str = "PATH"


@dataclass(frozen=True)
class Command:
    """A command, which calls the function of the same name in `skyfauna.api`."""

    name: str
    help: str
    parameters: tuple[Parameter, ...]
    settings: dict[str, type[Settings]] = field(default_factory=dict)
    """The settings classes, keyed by the function's argument that takes each."""

    @property
    def options(self) -> list[Field[Any]]:
        return [option for kind in self.settings.values() for option in options_of(kind)]


def _output(help: str, default: Any = ...) -> Parameter:
    return Parameter("output", help, str | None, ("--output", "-o"), default)


_INPUTS = Parameter(
    "inputs",
    "Rasters (files or URLs), photos, folders, a footprints layer or a COCO file.",
    list[str],
)
_LAYERS = _output("The file to write: .gpkg, .geojson or .csv.")
_FOLDER = _output("The folder to write into.")
_FOOTPRINTS = Parameter(
    "footprints", "The photos' footprints layer.", str | None, ("--footprints",), None
)
_GALLERY = Parameter(
    "gallery", "The catalogue: a folder with one subfolder per individual.", str, ("--gallery",)
)
_LABELS = "COCO, YOLO, VOC, CSV, DotDotGoose, LabelMe or CVAT labels, or a layer of animals."
_SURVEY = Parameter("survey", "The GeoPackage of a survey, search, detection or link.")
_PAST = Parameter(
    "past",
    "For the report's trend: an earlier survey, or a table with date and total.",
    list[str] | None,
    ("--past",),
    None,
)

COMMANDS = (
    Command(
        "survey",
        "Count a species in aerial photos or an orthomosaic.",
        (_INPUTS, _FOLDER),
        {
            "detection": DetectSettings,
            "searching": SearchSettings,
            "linking": LinkSettings,
            "placement": FootprintSettings,
        },
    ),
    Command(
        "footprints",
        "Place photos on the ground from their tags or a flight log, and find the flight lines.",
        (Parameter("photos", "Photos or folders of them.", list[str], default=()), _LAYERS),
        {"placement": FootprintSettings},
    ),
    Command(
        "detect",
        "Find animals in every image. An animal in overlapping photos is found in each.",
        (_INPUTS, _output("The file to write: .gpkg, .geojson, .csv, or .json for COCO results.")),
        {"detection": DetectSettings, "placement": FootprintSettings},
    ),
    Command(
        "search",
        "Find most of the animals in a fraction of the images, by searching near earlier finds.",
        (
            Parameter("inputs", "A footprints layer, photos, rasters, or a table.", list[str]),
            _LAYERS,
            Parameter(
                "replay",
                "A column of recorded counts, to be searched in place of imagery.",
                str | None,
                ("--replay",),
                None,
                "COLUMN",
            ),
        ),
        {"detection": DetectSettings, "searching": SearchSettings, "placement": FootprintSettings},
    ),
    Command(
        "link",
        "Link the sightings of each animal, in overlapping photos and across flight lines.",
        (
            Parameter("detections", "A layer of points or polygons with an `image` field."),
            _LAYERS,
            _FOOTPRINTS,
        ),
        {"linking": LinkSettings},
    ),
    Command(
        "identify",
        "Rank a catalogue's individuals for each picture or detection, or say that it is new.",
        (
            _GALLERY,
            Parameter(
                "queries",
                "A folder of pictures that each show one animal, or a detections layer.",
                str,
                ("--queries",),
            ),
            _output("A .csv for the matches. A contact sheet goes beside it."),
        ),
        {"identifying": IdentifySettings},
    ),
    Command(
        "catalogue",
        "Add the matches that you have confirmed to a catalogue of individuals.",
        (Parameter("matches", "The table from identify, with confirmed filled in."), _GALLERY),
    ),
    Command(
        "estimate",
        "Estimate the population, with a 95% interval, from a survey or a table of counts.",
        (
            Parameter(
                "counts", "The output of survey, search, link or audit, or a table of counts."
            ),
            _output("A JSON file for the estimate.", None),
            Parameter("density", "A file for a density grid.", str | None, ("--density",), None),
            Parameter(
                "table",
                "A .csv for the results by occasion, section and label.",
                str | None,
                ("--table",),
                None,
            ),
            Parameter(
                "layer", "A .gpkg for the results as a layer.", str | None, ("--layer",), None
            ),
        ),
        {"estimating": EstimateSettings},
    ),
    Command(
        "audit",
        "Draw a random sample of windows for a person to check, to correct the detector's count.",
        (
            Parameter("detections", "The GeoPackage of a survey, search or detection."),
            _output("A .gpkg for the survey with its audit."),
            Parameter(
                "replay",
                "True labels, from which to simulate a reviewer who makes no mistakes.",
                str | None,
                ("--replay",),
                None,
            ),
        ),
        {"sampling": AuditSettings},
    ),
    Command(
        "merge",
        "Join the copies of a survey that several people have reviewed, and list their conflicts.",
        (
            _SURVEY,
            Parameter("copies", "The other reviewers' copies of it.", list[str]),
            _output("A .gpkg for the survey with everyone's verdicts."),
        ),
    ),
    Command(
        "trend",
        "Give the change per year, with a 95% interval and a plot, from surveys or past counts.",
        (
            Parameter(
                "counts",
                "Surveys, results tables, or tables with date, total and optionally se.",
                list[str],
            ),
            _output("A .csv for the trends. An .svg plot goes beside it.", None),
        ),
        {"trending": TrendSettings},
    ),
    Command(
        "describe",
        "Store the site, people, aircraft, sections and ratios in a survey, for its report.",
        (_SURVEY, _output("A .gpkg for the survey with its details."), _PAST),
        {"describing": SiteSettings},
    ),
    Command(
        "report",
        "Write one HTML page to sign, with the results, trend, map, checks and methods.",
        (
            _SURVEY,
            _output("The .html file to write."),
            Parameter(
                "estimate",
                "The JSON from estimate, to report its total.",
                str | None,
                ("--estimate",),
                None,
            ),
            _PAST,
        ),
        {"reporting": ReportSettings},
    ),
    Command(
        "export",
        "Export the animals as CSV, GeoJSON or Darwin Core for GBIF, or the boxes as COCO or YOLO.",
        (_SURVEY, _output("A .csv, a .geojson, a .zip for GBIF, or a new folder for a data set.")),
        {"exporting": ExportSettings},
    ),
    Command(
        "thumbnails",
        "Write a low-resolution mosaic of a survey's photos, to use as a base map.",
        (_SURVEY, _output("A GeoTIFF. Default: NAME.thumbnails.gtiff, beside the survey.", None)),
    ),
    Command(
        "import-labels",
        "Import an earlier count or a data set as a survey, with its labels as verdicts.",
        (
            Parameter("labels", _LABELS),
            _LAYERS,
            _FOOTPRINTS,
            Parameter(
                "imagery",
                "The rasters or folders that were counted in full, or that hold the named images.",
                list[str] | None,
                ("--imagery",),
                None,
            ),
        ),
        {"importing": ImportSettings, "placement": FootprintSettings},
    ),
    Command(
        "evaluate",
        "Score detections against true labels: AP50, precision, recall, F1 and count RMSE.",
        (
            Parameter("detections", "A detections layer or a COCO results list."),
            Parameter("labels", f"{_LABELS} Or a reviewed survey."),
            _output("A JSON file for the figures.", None),
        ),
        {"matching": EvaluateSettings},
    ),
    Command(
        "teach",
        "Make a detector for your species and site from a few dozen labels, in two minutes.",
        (
            Parameter("labels", "A reviewed detections layer, or labels as for train.", list[str]),
            _FOLDER,
        ),
        {"teaching": TeachSettings, "labelling": LabelSettings},
    ),
    Command(
        "train",
        "Train a detector or UniReID on full data sets. Run it again to continue a stopped run.",
        (
            Parameter(
                "labels",
                f"{_LABELS} For unireid, folders of individuals.",
                list[str],
            ),
            _FOLDER,
            Parameter(
                "validation",
                "Labels to validate on. A data set with none in its folder is split by flight.",
                list[str] | None,
                ("--validation",),
                None,
            ),
            Parameter(
                "background", "Imagery with no animals.", list[str] | None, ("--background",), None
            ),
        ),
        {"training": TrainSettings, "labelling": LabelSettings},
    ),
    Command(
        "models",
        "List, download or remove models, or import an mmdet checkpoint such as OpenWildlife's.",
        (
            Parameter("action", "list, download, import or remove.", default="list"),
            Parameter("model", "A model's name, or the .pth file to import.", str | None, (), None),
            _output(
                "A folder to import into, or to download into for a computer with no network.", None
            ),
            Parameter(
                "name", "What to call an imported model.", str, ("--name",), "openwildlife", "NAME"
            ),
        ),
    ),
    Command(
        "simulate",
        "Write a small simulated drone survey with known truth.",
        (_FOLDER,),
        {"simulation": SimulateSettings},
    ),
    Command(
        "demo",
        "Run the whole chain on a simulated survey, and compare the count with the truth.",
        (_output("The folder to write into.", "demo"),),
        {"simulation": SimulateSettings},
    ),
    Command("diagnose", "Check the installation, and print what a bug report needs.", ()),
    Command(
        "rank",
        "For the review workspace: score the unreviewed detections with a taught model.",
        (
            Parameter("detections", "A detections layer."),
            _output("A JSON file for each detection's new score and review order."),
            Parameter("model", "A folder from teach.", str, ("--model",)),
        ),
    ),
    Command("view", "For the review workspace: answer requests for pictures.", (_SURVEY,)),
    Command("check", "For the review workspace: serve a check's windows.", (_SURVEY,)),
    Command(
        "relearn",
        "For the review workspace: detect again in a survey's imagery, with a taught model.",
        (
            _SURVEY,
            _output("A .gpkg for the survey with its new boxes and every verdict."),
            Parameter("model", "A folder from teach.", str, ("--model",)),
        ),
    ),
    Command(
        "cache",
        "Show the size of the result cache, or empty it.",
        (Parameter("clear", "Delete every cached result.", bool, ("--clear",), False),),
    ),
)

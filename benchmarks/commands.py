"""Every command's time and peak memory, through the command line, Python and qgis_process.

    commands.py [COMMAND ...] [--size small|large] [--route cli|python|qgis] [--all] [--cpu]

The small input is 4 photos with 100 boxes, or a table of 3 plots. The large one is ten times a
usual survey: 2,000 photos of 20 MP with 100,000 boxes, or 10,000 plots. command_inputs.py
simulates both. Each run is a new process with an empty result cache. Python's time is the call
alone, once its module is imported; the other two include starting up.

To keep the whole run within six minutes on two cores, it leaves out:
- teach and train, which take minutes to hours (teaching.py and the train scripts time them), and
  demo, which only calls simulate, survey, detect and evaluate;
- the large input for commands that run a network, whose time is the network's (speed.py);
- aligning photos and comparing animals' appearance on the grey flight, which has no detail to
  compare (footprints_speed.py, linking_appearance.py);
- unless --all is given, Python and qgis_process on the large input, except for import-labels,
  estimate and report. They run the same code as the command line, with a fixed start-up cost.
The models must have been downloaded. It needs Linux or macOS.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# No heavy imports: a child's peak memory is never reported as less than this process's.
from skyfauna import api
from skyfauna.cli.commands import COMMANDS
from skyfauna.events import SILENT
from skyfauna.settings import flag, options_of

HERE = Path(__file__).parent
SIZES = "small", "large"
ROUTES = {"cli": "Command line", "python": "Python", "qgis": "qgis_process"}
BY_NAME = {command.name: command for command in COMMANDS}
LARGE_BY_EVERY_ROUTE = "import-labels", "estimate", "report"
RSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e3


@dataclass(frozen=True)
class Case:
    command: str
    arguments: dict[str, Any]
    """The API function's arguments. Paths are relative to the inputs, and `out` is emptied."""
    options: dict[str, Any] = field(default_factory=dict)
    qgis: dict[str, str] | None = field(default_factory=dict)
    """Parameter names that are not the argument's in capitals. None if it has no algorithm."""
    sizes: tuple[str, ...] = SIZES
    note: str = ""
    requests: str = ""
    """Standard input, for the review workspace's servers."""

    @property
    def title(self) -> str:
        return f"`{self.command}`" + (f", {self.note}" if self.note else "")


SMALL = SIZES[:1]
GPKG, CSV = {"output": "out/a.gpkg"}, {"output": "out/a.csv"}
SURVEY, FOUR, CATTLE = {"survey": "survey.gpkg"}, {"inputs": ["four"]}, {"find": "cattle"}
PHOTOS, IMPORT = {"inputs": "PHOTOS"}, {"footprints": "footprints.gpkg"} | GPKG
PICTURE = '{"image": "photos/0000.jpg", "window": [0, 0, 800, 600], "pixels": 800}\n'
CASES = (
    Case("cache", {}, sizes=SMALL),
    Case("models", {"action": "list"}, sizes=SMALL),
    Case("diagnose", {}, sizes=SMALL),
    Case("simulate", {"output": "out/a"}, qgis=None, sizes=SMALL),
    Case("footprints", {"photos": ["photos"]} | GPKG, {"align": False}),
    Case("detect", FOUR | GPKG, CATTLE, PHOTOS, SMALL),
    Case("detect", FOUR | GPKG, CATTLE | {"model": "spotter"}, PHOTOS, SMALL, "the spotter"),
    Case("survey", FOUR | {"output": "out/a"}, CATTLE, PHOTOS, SMALL),
    Case(
        "search",
        {"inputs": ["plots.csv"], "replay": "count"} | GPKG,
        {},
        {"inputs": "INPUT"},
        note="replayed",
    ),
    Case("import-labels", {"labels": "scored.json"} | IMPORT, note="a detector's"),
    Case("import-labels", {"labels": "labels.json"} | IMPORT, note="a person's"),
    Case("link", {"detections": "detections.gpkg"} | GPKG, {"appearance": False}),
    Case("estimate", {"counts": "plots.csv", "output": "out/a.json"}, note="a table"),
    Case("estimate", {"counts": "survey.gpkg", "output": "out/a.json"}, note="a survey"),
    Case(
        "audit", {"detections": "survey.gpkg"} | GPKG, {"precision": 0.05}, {"detections": "SURVEY"}
    ),
    Case("merge", SURVEY | {"copies": ["copy.gpkg"]} | GPKG),
    Case("describe", SURVEY | GPKG, {"site": "Pasture"}),
    Case("report", SURVEY | {"output": "out/a.html"}),
    Case("export", SURVEY | CSV, qgis={"survey": "DETECTIONS"}),
    Case("trend", {"counts": ["past.csv"]} | CSV),
    Case("evaluate", {"detections": "detections.gpkg", "labels": "labels.json"}, note="a layer"),
    Case(
        "evaluate",
        {"detections": "results.json", "labels": "labels.json"},
        qgis=None,
        note="a results list",
    ),
    Case("identify", {"gallery": "gallery", "queries": "queries"} | CSV, sizes=SMALL),
    Case("catalogue", {"matches": "matches.csv", "gallery": "out/a"}, sizes=SMALL),
    Case("thumbnails", SURVEY | {"output": "out/a.tif"}, qgis=None),
    Case("view", SURVEY, qgis=None, note="one picture", requests=PICTURE),
    Case("check", SURVEY, qgis=None, note="the first window", requests='{"do": "start"}\n'),
    Case(
        "rank",
        {"detections": "four.gpkg", "model": "spotter", "output": "out/a.json"},
        qgis=None,
        sizes=SMALL,
    ),
    Case("relearn", {"survey": "four.gpkg", "model": "spotter"} | GPKG, qgis=None, sizes=SMALL),
)


def cli_words(case: Case) -> list[str]:
    words = [sys.executable, "-m", "skyfauna", case.command]
    for parameter in BY_NAME[case.command].parameters:
        given = case.arguments.get(parameter.name, [])
        for value in given if isinstance(given, list) else [given]:
            words += [*parameter.flags[:1], value]
    for name, value in case.options.items():
        words += [flag(f"no_{name}")] if value is False else [flag(name), str(value)]
    return words


def python_words(case: Case) -> list[str]:
    return [sys.executable, __file__, "--call", str(CASES.index(case))]


def qgis_words(case: Case) -> list[str]:
    names = case.qgis or {}
    algorithm = "clear_cache" if case.command == "cache" else case.command.replace("-", "_")
    words = [str(HERE.parent / "run"), "qgis", "run", f"skyfauna:{algorithm}", "--"]
    for name, given in (case.arguments | case.options).items():
        value = given[0] if isinstance(given, list) else given
        if name not in case.options and name not in ("action", "replay"):
            value = Path(value).absolute()
        words.append(f"{names.get(name, name.upper())}={str(value).replace('False', 'false')}")
    return words


def call(case: Case) -> None:
    """Run the case in this process, and print the call's own times."""
    settings = {
        argument: kind(
            **{
                one.name: case.options[one.name]
                for one in options_of(kind)
                if one.name in case.options
            }
        )
        for argument, kind in BY_NAME[case.command].settings.items()
    }
    function = getattr(api, case.command.replace("-", "_"))
    clock, cpu = time.monotonic(), time.process_time()
    function(**case.arguments, **settings, reporter=SILENT)
    print(json.dumps([time.monotonic() - clock, time.process_time() - cpu]))


def measured(case: Case, route: str, cpu: bool) -> str:
    """The table's cell for one run, in the folder of the inputs."""
    if route == "qgis" and case.qgis is None:
        return ""
    words = {"cli": cli_words, "python": python_words, "qgis": qgis_words}[route](case)
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    Path("out/requests").write_text(case.requests)
    environment = os.environ | {"SKYFAUNA_CACHE": str(Path("out/cache").absolute())}
    with Path("out/requests").open() as requests, Path("out/log").open("w") as log:
        start = time.monotonic()
        process = subprocess.Popen(words, stdin=requests, stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - start, usage.ru_utime + usage.ru_stime
    said = Path("out/log").read_text()
    if status or '"problem":' in said:
        print(f"{case.title} failed through {ROUTES[route]}:\n{said[-2000:]}", file=sys.stderr)
        return "failed"
    if route == "python":
        seconds = json.loads([line for line in said.splitlines() if line.startswith("[")][-1])
    return f"{seconds[cpu]:.2f} s, {usage.ru_maxrss / RSS_PER_MB:,.0f} MB"


def main(asked: argparse.Namespace, folder: Path) -> None:
    cases = [one for one in CASES if one.command in (asked.commands or BY_NAME)]
    sizes = [size for size in asked.size or SIZES if any(size in one.sizes for one in cases)]
    routes = asked.route or [*ROUTES]
    for size in sizes:
        if not (folder / size).exists():
            inputs = [sys.executable, HERE / "command_inputs.py", folder / size, size]
            subprocess.run(inputs, check=True)
    if "qgis" in routes:  # the first use sets QGIS up
        subprocess.run([HERE.parent / "run", "qgis", "--version"], check=True, capture_output=True)
    print("CPU time" if asked.cpu else "Time by the clock", "and peak memory.\n")
    print("| Command | Input |", " | ".join(ROUTES[route] for route in routes), "|")
    print("|---|---|" + "---|" * len(routes))
    failed = False
    for case in cases:
        for size in (one for one in sizes if one in case.sizes):
            os.chdir(folder / size)
            every = asked.all or size == "small" or case.command in LARGE_BY_EVERY_ROUTE
            cells = [
                measured(case, route, asked.cpu) if every or route == "cli" else ""
                for route in routes
            ]
            failed |= "failed" in cells
            print(f"| {case.title} | {size} | {' | '.join(cells)} |", flush=True)
    from common import machine

    print(f"\n{machine()}")
    sys.exit(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help="Default: all.")
    parser.add_argument("--size", action="append", choices=SIZES)
    parser.add_argument("--route", action="append", choices=ROUTES)
    parser.add_argument("--all", action="store_true", help="Every route on the large input too.")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy computer.")
    parser.add_argument("--inputs", type=Path, help="A folder that keeps the inputs between runs.")
    parser.add_argument("--call", type=int, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if unknown := set(asked.commands) - {one.command for one in CASES}:
        parser.error(f"not timed here: {', '.join(sorted(unknown))}")
    if asked.call is not None:
        call(CASES[asked.call])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(asked, (asked.inputs or Path(scratch)).resolve())

"""The set-up and a short survey with Windows builds, under Wine. ./run test-windows runs it.

The libraries and uv are the real ones, from the package index. conda-forge's Python stands in for
QGIS's and, laid out like it on a local server, for the standalone Python.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from subprocess import DEVNULL

import numpy as np
import pytest

import servers
import without_qgis
from helpers import ROOT, read
from skyfauna import api, hub
from skyfauna.cli.main import run as run_here
from skyfauna.events import QUIET

pins = without_qgis.installer(ROOT).pins
RUNTIME = "msvcp140.dll", "msvcp140_atomic_wait.dll"

# Unlike Windows', Wine 8's GetFinalPathNameByHandle fails past 260 characters, with error 234.
MENDED_WINE = r"""
import ntpath
def final(path, real=ntpath._getfinalpathname):
    try:
        return real(path)
    except OSError as error:
        if error.winerror != 234:
            raise
        return "\\\\?\\" + ntpath.abspath(path)
ntpath._getfinalpathname = final
"""


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


class Windows:
    def __init__(self, folder):
        self.folder, self.conda = folder, folder / "qgis"
        self.system = folder / "wine" / "drive_c" / "windows" / "system32"
        self.environment = {
            n: v for n, v in os.environ.items() if n not in ("PIP_FIND_LINKS", "SKYFAUNA_CACHE")
        } | {
            "WINEPREFIX": str(folder / "wine"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "ucrtbase,msvcp140,msvcp140_atomic_wait,vcruntime140,"
            "vcruntime140_1=n,b;mscoree,mshtml=",
            "WINEPATH": on_drive(self.conda / "Library" / "bin"),
            "LC_ALL": "C.UTF-8",  # for which Wine's code page is 1252
            "KMP_AFFINITY": "disabled",  # torch's OpenMP asks what Wine cannot answer
            "SKYFAUNA_MODELS": on_drive(folder / "models"),
            "HF_HUB_OFFLINE": "1",
        }

    def call(self, *command, **options):
        return subprocess.run(
            command,
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            check=True,
            **options,
        )

    def boot(self):
        conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))))
        self.environment["CONDA_SUBDIR"] = "win-64"
        self.call(
            conda,
            "create",
            "-yp",
            self.conda,
            "--override-channels",
            "-c",
            "conda-forge",
            "python=3.11",
            "pip",
        )
        self.call("wine", "winecfg", "-v", "win10")
        # Rust programs need this one function, which Wine 8 lacks.
        if not (shim := self.system / "bcryptprimitives.dll").exists():
            (self.folder / "a.def").write_text(
                "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n"
            )
            self.call("x86_64-w64-mingw32-as", "-o", "a.o", os.devnull)
            self.call("x86_64-w64-mingw32-ld", "-shared", "-e0", "-o", shim, "a.o", "a.def")
        # Wine then starts once, not for every command. Its services must not inherit a pipe.
        self.call("wineserver", "-w")
        for command in (["wineserver", "-p"], ["wine", "cmd", "/c", "exit"]):
            subprocess.run(
                command, env=self.environment, stdout=DEVNULL, stderr=DEVNULL, check=True
            )
        # Nor must its desktop, which ONNX Runtime would start. This holds one open until the end.
        desktop = "import ctypes, time; ctypes.windll.user32.GetDesktopWindow(); time.sleep(9999)"
        holder = ["wine", self.conda / "python.exe", "-c", desktop]
        subprocess.Popen(holder, env=self.environment, stdout=DEVNULL, stderr=DEVNULL)
        for name in RUNTIME:  # a new laptop has no Visual C++ runtime
            (self.system / name).unlink(missing_ok=True)

    def serve_python(self):
        files = {"Lib/sitecustomize.py": MENDED_WINE}
        for base, pattern, place in (
            ("", "python*.exe", ""),
            ("", "python*.dll", ""),
            ("", "vcruntime140.dll", ""),
            ("", "vcruntime140_1.dll", ""),
            ("", "ucrtbase.dll", ""),  # Wine's lacks functions that numpy calls
            ("", "zlib.dll", ""),
            ("", "DLLs/*", ""),
            ("", "Lib/**/*", ""),
            ("Library/bin", "[flsz]*.dll", "DLLs"),
            ("lib/python3.11", "site-packages/pip*/**/*", "Lib"),
        ):
            for file in filter(Path.is_file, (self.conda / base).glob(pattern)):
                files[Path(place, file.relative_to(self.conda / base))] = file
        self.sha256 = servers.python_archive(self.folder / "mirror", pins, pins.WINDOWS, files)
        server = servers.files(self.folder / "mirror")
        self.environment["UV_PYTHON_INSTALL_MIRROR"] = f"http://127.0.0.1:{server.port}"

    def do(self, do, **asked):
        asked |= {
            "do": do,
            "sha256": self.sha256,
            "folder": r"C:\users\Zoë Müller\AppData\Local\skyfauna\env",
        }
        script = on_drive(Path(__file__).with_name("on_windows.py"))
        done = self.call(
            "wine", self.conda / "python.exe", "-B", script, input=json.dumps(asked).encode()
        )
        return json.loads(done.stdout.splitlines()[-1])

    def skyfauna(self, *words, do="run", **asked):
        words = [on_drive(word) if isinstance(word, Path) else word for word in words]
        return self.do(do, words=words, **asked)

    def running(self):
        """The backend's Pythons and uvs. Wine's own tasklist lists nothing."""
        found = subprocess.run(["pgrep", "-cf", r"Local.skyfauna.env.*\.exe"], capture_output=True)
        return int(found.stdout)


@pytest.fixture(scope="module")
def windows(tmp_path_factory):
    made = Windows(tmp_path_factory.mktemp("windows"))
    try:
        made.boot()
        made.serve_python()
        shutil.copytree(hub.fetch("dinov2", QUIET), made.folder / "models" / "dinov2")
        made.cancelled = made.do("set_up", cancel_at="Downloading torch")
        made.cancelled["running"] = made.running()
        made.resumed = made.do("set_up")
        assert made.resumed["python"], made.resumed
        yield made
    finally:
        subprocess.run(["wineserver", "-k"], env=made.environment)
        shutil.rmtree(made.folder)


def chain(run, photos, folder):
    folder.mkdir(parents=True, exist_ok=True)
    run("footprints", photos, "-o", folder / "footprints.gpkg")
    run("detect", folder / "footprints.gpkg", "--find=cattle", "-o", folder / "detections.gpkg")
    run("link", folder / "detections.gpkg", "-o", folder / "linked.gpkg")
    run("estimate", folder / "linked.gpkg", "-o", folder / "estimate.json")
    run("report", folder / "linked.gpkg", "-o", folder / "report.html")
    return folder


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """In a folder with spaces and accents, whose path is over Windows' 260 characters."""
    folder = tmp_path_factory.mktemp("flight").joinpath(
        *["relevé aérien 野生 de l'été " * 2 + "1"] * 5
    )
    assert len(str(folder)) > 260
    api.simulate(folder)
    return folder / "photos"


@pytest.fixture(scope="module")
def on_linux(photos):
    def run(*words):
        assert run_here([*map(str, words)]) == 0

    return chain(run, photos, photos.with_name("linux"))


@pytest.fixture(scope="module")
def on_windows(windows, photos):
    def run(*words):
        done = windows.skyfauna(*words)
        assert done["status"] == 0, done["lines"][-30:]

    return chain(run, photos, photos.with_name("windows"))


def test_a_set_up_is_cancelled_at_once_and_then_resumes(windows):
    assert "Cancelled" in windows.cancelled["refusal"] and windows.cancelled["seconds"] < 2
    assert (windows.cancelled["python"], windows.cancelled["running"]) == (None, 0)
    assert "Zoë Müller" in windows.resumed["python"]


def test_it_borrows_the_cpp_runtime_and_is_small(windows):
    assert "Trying the Visual C++ runtime that came with QGIS." in windows.resumed["lines"]
    files = windows.folder.glob("wine/drive_c/users/Zoë Müller/AppData/Local/skyfauna/**/*")
    print(f"{(size := sum(file.lstat().st_size for file in files)) / 1e9:.2f} GB")
    assert size < 1.4e9


def test_the_detections_are_those_of_linux(on_windows, on_linux):
    ours, theirs = (read(one / "linked.gpkg", "detections") for one in (on_windows, on_linux))
    assert len(theirs) > 12 and ours["image"].tolist() == theirs["image"].tolist()
    box = ["x0", "y0", "x1", "y1"]
    print(np.abs(ours[[*box, "score"]] - theirs[[*box, "score"]]).max())
    np.testing.assert_allclose(ours[box], theirs[box], atol=0.5)
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=0.01)
    assert ours.distance(theirs).max() == 0
    assert ours["individual"].tolist() == theirs["individual"].tolist()


def test_the_estimate_and_the_report_are_those_of_linux(on_windows, on_linux):
    ours, theirs = (
        json.loads((one / "estimate.json").read_bytes()) for one in (on_windows, on_linux)
    )
    for figure in ("total", "low", "high", "counted"):
        assert ours[figure] == pytest.approx(theirs[figure], abs=0.05)
    assert f"{theirs['total']:.0f} animals" in (on_windows / "report.html").read_text("utf-8")


def test_a_cp1252_console_takes_any_name_and_every_help_text(windows, on_windows):
    page = on_windows / "отчёт.html"
    done = windows.skyfauna("report", on_windows / "linked.gpkg", "-o", page, console=True)
    assert done["status"] == 0 and done["lines"][-1].endswith("?????.html"), done["lines"]
    assert page.read_bytes().decode("utf-8")
    missing = windows.skyfauna(
        "link", on_windows / "нет.gpkg", "-o", on_windows / "a.gpkg", console=True
    )
    assert missing["status"] == 2 and "does not exist" in missing["lines"][-1]
    assert windows.skyfauna("estimate", "--help", console=True)["status"] == 0


@pytest.mark.parametrize(("output", "held"), [("held.gpkg",) * 2, ("held.csv", "held.links.csv")])
def test_an_output_that_is_open_elsewhere_is_named_and_left_whole(
    windows, on_windows, output, held
):
    words = "link", on_windows / "detections.gpkg", "--no-appearance", "-o", on_windows / output
    assert windows.skyfauna(*words)["status"] == 0
    before = {file: file.read_bytes() for file in on_windows.iterdir()}
    refused = windows.skyfauna(*words, do="run_while_open", held=on_drive(on_windows / held))
    assert refused["status"] == 2 and f"{held} is open in another program" in refused["lines"][-1]
    assert {file: file.read_bytes() for file in on_windows.iterdir()} == before
    assert windows.skyfauna(*words)["status"] == 0


def test_a_run_is_cancelled_at_once_and_leaves_no_output(windows, photos, tmp_path):
    words = (
        "detect",
        photos.with_name("orthomosaic.tif"),
        "--find=cattle",
        "-o",
        tmp_path / "a.gpkg",
    )
    cancelled = windows.skyfauna(*words, cancel_at='"progress"')
    assert "Cancelled" in cancelled["refusal"] and cancelled["seconds"] < 2
    assert (windows.running(), list(tmp_path.iterdir())) == (0, [])
    assert windows.skyfauna(*words)["status"] == 0


def test_an_extra_is_named_and_then_added(windows, photos, tmp_path):
    words = "detect", photos.with_name("orthomosaic.tif"), "--model=spotter", "--size=30"
    words += "--scheduler=tcp://127.0.0.1:1", "-o", tmp_path / "a.gpkg"
    extra = json.loads(windows.skyfauna(*words)["lines"][-1])["extra"]
    added = windows.do("add", extra=extra)
    assert "refusal" not in added, added
    windows.call("wine", added["python"], "-c", "import distributed", input=b"")

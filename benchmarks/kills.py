"""Kill commands with SIGKILL at seeded points, and check that nothing is lost.

Usage: kills.py [KILLS [COMMAND...]]. Half the kills come at a random time. The others come at a
random change to the survey's folder, which timed kills would seldom hit. After each:

- every file that the command does not write is as it was;
- its output is the old one, or the whole new one, with its side files;
- a rerun leaves the folder as an undisturbed run does, verdicts included, with no litter.
"""

import hashlib
import os
import re
import select
import shutil
import signal
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyogrio

from skyfauna.cli.main import run

MODEL = "--model spotter --threshold 0.01 --no-align"
PREPARATION = (
    "simulate -o .",
    f"detect photos {MODEL} -o found.gpkg",
    "import-labels truth.json --no-align -o labels.gpkg",
    "link labels.gpkg --no-appearance -o survey.gpkg",
    "export labels.gpkg --pictures crops -o crops",
)
COMMANDS = {
    # name: (what it runs, its output)
    "detect": (f"detect photos {MODEL} -o found.gpkg", "found.gpkg"),
    "detect-text": ("detect photos/SIM_0003.JPG --find cattle -o text.geojson", "text.geojson"),
    "footprints": ("footprints photos -o footprints.gpkg", "footprints.gpkg"),
    "search": (f"search photos {MODEL} --budget 0.5 -o searched.csv", "searched.csv"),
    "survey": (f"survey photos {MODEL} --no-appearance -o .", "survey.gpkg"),
    "import-labels": ("import-labels truth.json --no-align -o labels.gpkg", "labels.gpkg"),
    "link": ("link labels.gpkg --no-appearance -o survey.gpkg", "survey.gpkg"),
    "audit": ("audit found.gpkg -o audited.gpkg", "audited.gpkg"),
    "estimate": ("estimate survey.gpkg -o estimate.json", "estimate.json"),
    "report": ("report survey.gpkg -o report.html", "report.html"),
    "export": ("export survey.gpkg -o set", "set"),
    "identify": ("identify --gallery herd --queries asked --species cattle -o m.csv", "m.csv"),
    "teach": ("teach labels.gpkg --method probe --seconds 600 -o taught", "taught/model.json"),
    "train": ("train truth.json --steps 20 --batch 2 -o trained", "trained/model.json"),
}
CHANGES = "os.rename", "os.remove", "os.rmdir", "os.mkdir", "shutil.rmtree"
# A verdict's origin is a time and its file's inode, which is new in each fresh copy of the inputs.
TIMES = re.compile(rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?(\.\d+)?( \d+\b)?")


def forked(command: str, kill_at_s: float = np.inf, kill_at_change: int = 0) -> tuple[int, int]:
    """The exit status, and how many changes it made. The fork saves importing torch each time."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        changes = 0

        def watch(event: str, details: tuple[object, ...]) -> None:
            nonlocal changes
            writes = event in CHANGES or (event == "open" and details[1] in ("w", "wb", "r+"))
            ours = writes and Path(str(details[0])).absolute().is_relative_to(here)
            if ours and (changes := changes + 1) == kill_at_change:
                os.kill(os.getpid(), signal.SIGKILL)

        here = Path.cwd()
        sys.addaudithook(watch)
        status = run([*command.split(), "--json"])
        os.write(writing, str(changes).encode())
        os._exit(status)
    os.close(writing)
    if not select.select([reading], [], [], min(kill_at_s, 1e6))[0]:
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with os.fdopen(reading) as stream:
        return status, int(stream.read() or 0)


def contents(folder: Path = Path()) -> dict[str, str]:
    """Each file's digest, without the times of writing."""

    def digest(file: Path) -> str:
        if file.suffix == ".gpkg":
            layers = (pyogrio.read_dataframe(file, layer=n) for n, _ in pyogrio.list_layers(file))
            content = "".join(layer.to_csv() for layer in layers).encode()
        else:
            content = file.read_bytes()
        return hashlib.sha256(TIMES.sub(b"", content)).hexdigest()

    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file): "" if ".skyfauna-" in str(file) else digest(file) for file in files}


def prepare() -> None:
    for command in PREPARATION:
        if forked(command)[0]:
            sys.exit(f"{command} failed.")
    for number, crop in enumerate(sorted(Path("crops/images").iterdir())[:6]):
        (folder := Path("asked" if number > 3 else f"herd/{number // 2}")).mkdir(0o777, True, True)
        crop.rename(folder / crop.name)
    shutil.rmtree("crops")
    for name in ("found.gpkg", "survey.gpkg"):
        with closing(sqlite3.connect(name)) as database, database:
            for function in ("IsEmpty", "MinX", "MaxX", "MinY", "MaxY"):  # the index's triggers
                database.create_function(f"ST_{function}", 1, lambda _: 0)
            database.execute("UPDATE detections SET status = 'rejected' WHERE id % 5 = 1")


def faults(command: str, output: str, kills: int, rng: np.random.Generator) -> Iterator[str]:
    def afresh() -> None:
        for folder in (Path(), Path(os.environ["SKYFAUNA_CACHE"])):
            for path in folder.glob("*"):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree("../prepared", ".", dirs_exist_ok=True)

    def of_output(files: dict[str, str]) -> dict[str, str]:
        return {name: one for name, one in files.items() if Path(name).is_relative_to(output)}

    afresh()
    before, start = contents(), time.monotonic()
    status, changes = forked(command)
    seconds, whole = time.monotonic() - start, contents()
    if status:
        sys.exit(f"{command} failed.")
    for number in range(kills):
        status = 0
        while status != -signal.SIGKILL:  # a run may finish before its time
            afresh()
            point = (
                (np.inf, rng.integers(changes) + 1)
                if number % 2 == 0
                else (rng.uniform(0, seconds), 0)
            )
            status = forked(command, *point)[0]
        now = contents()
        if hurt := [
            n for n, one in before.items() if whole.get(n) == one != now.get(n, one) or n not in now
        ]:
            yield f"{point}: damaged {hurt}"
        if of_output(now) not in (of_output(before), of_output(whole)):
            yield f"{point}: {output} is neither the old nor the new"
        elif (
            of_output(now)
            and not of_output(before)
            and whole.keys() - now.keys() - {"searched.discovery.png"}
        ):
            yield f"{point}: {output} is there without {whole.keys() - now.keys()}"
        forked(command)
        if (after := contents()) != whole:
            unlike = sorted({name for name, _ in after.items() ^ whole.items()})
            yield f"{point}: a rerun differs in {unlike}"


if __name__ == "__main__":
    import torch  # noqa: F401

    from skyfauna import api  # noqa: F401
    from skyfauna.detect import owlvit_network, spotter_inference  # noqa: F401

    total, names = int((sys.argv[1:] or [100])[0]), sys.argv[2:] or list(COMMANDS)
    failed = 0
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SKYFAUNA_CACHE"] = f"{scratch}/cache"
        Path(scratch, "survey").mkdir()
        os.chdir(Path(scratch, "survey"))
        prepare()
        shutil.copytree(".", "../prepared")
        for name, kills in Counter(islice(cycle(names), total)).items():
            found = list(faults(*COMMANDS[name], kills, np.random.default_rng(list(name.encode()))))
            print(f"{name}: {kills} kills, {len(found)} faults", *found, sep="\n  ", flush=True)
            failed += len(found)
    print(f"{total} kills, {failed} faults")
    sys.exit(bool(failed))

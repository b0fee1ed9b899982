"""A simulated day's flight, from photos to a report, with default settings and an empty cache.

Usage: day.py FOLDER. It writes the photos there first, with day_photos.py, unless they exist.
It gives the time by stage, the memory, how true the time left was, and the count. Linux only.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from common import machine, timed
from day_photos import SPECIES, write_day

from skyfauna import api
from skyfauna.settings import EvaluateSettings

if __name__ == "__main__":
    folder, ticks = Path(sys.argv[1]), []
    if not (truth := folder / "truth.json").exists():
        write_day(folder)

    def heard(event: dict[str, Any]) -> None:
        if event.get("stage") == "Detecting":
            memory_mb = psutil.Process().children()[0].memory_info().rss / 1e6
            ticks.append((time.monotonic(), event.get("seconds", np.nan), memory_mb))

    print(machine())
    survey, area = folder / "results" / "survey.gpkg", folder / "study_area.geojson"
    commands = (
        ("survey", folder / "photos", "--find", SPECIES, "-o", survey.parent),
        ("estimate", survey, "--study-area", area, "-o", survey.with_name("estimate.json")),
        ("report", survey, "-o", survey.with_name("report.html")),
    )
    with tempfile.TemporaryDirectory() as os.environ["SKYFAUNA_CACHE"]:
        for command in commands:
            run = timed(*command, heard=heard)
            print(f"{command[0]}: {run.seconds:.0f} s, peak {run.peak_mb:,.0f} MB")
            print({stage: round(seconds) for stage, seconds in run.stages.items()})
            print(*run.result["summary"], sep="\n", flush=True)

    at, said, memory_mb = np.array(ticks).T
    print("MB by tenths of detection:", [round(one.max()) for one in np.array_split(memory_mb, 10)])
    # Seconds are whole, and the last few are a handful of photos.
    judged = (at > at[0] + 60) & (at < at[-1] - 30) & np.isfinite(said)
    errors = said[judged] / (at[-1] - at[judged]) - 1
    print(f"Time left, after the first minute: {errors.min():+.0%} to {errors.max():+.0%} out")
    print("Screen level:", api.open_survey(survey).record.model.screen_level)
    print("True:", json.loads(truth.read_bytes())["info"])
    print(*api.evaluate(survey, truth, matching=EvaluateSettings(match="centre")).summary, sep="\n")

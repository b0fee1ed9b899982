"""The default route against OWL-ViT, on sparse 20 MP frames. Usage: flight_speed.py FOLDER

Each runs in a new process with no cache, on one frame and on several, so that the difference gives
the time per photo. Animals span about 60 pixels. One run is told that
they span 28, which makes it search the frames at full size.
"""

import sys
from pathlib import Path

from common import machine, timed
from large_survey import write_survey

FRAMES = 12
RUNS = {
    "general": ([], FRAMES),
    "general, animals of 28 pixels": (["--size", 28], FRAMES // 2),
    "owlvit": (["--model", "owlvit"], 2),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_survey(folder, FRAMES, "test")
    photos = sorted((folder / "photos").iterdir())
    print(machine())
    for name, (options, count) in RUNS.items():
        output = ["--find", "seal", "--no-cache", *options, "-o", folder / "found.gpkg"]
        one, all_of = (timed("detect", *photos[:n], *output) for n in (1, count))
        further = (all_of.seconds - one.seconds) / (count - 1)
        print(
            f"{name}: one photo {one.seconds:.1f} s, {count} in {all_of.seconds:.1f} s,",
            f"each further {further:.2f} s, peak {all_of.peak_mb:,.0f} MB.",
            *all_of.result["summary"],
            flush=True,
        )

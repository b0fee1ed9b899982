"""The real thermal sheep flight, linked from its labels and from the text prompt. Give a folder."""

import sys
from pathlib import Path

import numpy as np
import shapely
from common import data, machine
from matplotlib.figure import Figure

from skyfauna import api
from skyfauna.layers.reader import read_detections
from skyfauna.settings import DetectSettings

ACROSS_S, LIKELY = 20, 0.8


def draw(files: dict[str, Path], picture: Path) -> None:
    figure, origin = Figure(figsize=(9, 7), layout="constrained"), None
    panels = figure.subplots(2, sharex=True, sharey=True)
    for axes, (title, file) in zip(panels, files.items(), strict=True):
        frames = read_detections(file).frames
        places = shapely.get_coordinates(frames["detections"].centroid)
        origin = np.median(places, 0) if origin is None else origin
        lines = frames["detections"]["image"].map(frames["footprints"].set_index("image")["line"])
        for line, rows in lines.groupby(lines.fillna(0).astype(int)).indices.items():
            label = f"line {line}" if line else "turn"
            axes.scatter(
                *(places[rows] - origin).T, 14, f"C{(line - 1) % 10}", label=label, zorder=3
            )
        for link in frames["links"].itertuples():
            axes.plot(
                *(shapely.get_coordinates(link.geometry) - origin).T,
                color="black" if link.seconds > ACROSS_S else "silver",
                linestyle="-" if link.probability > LIKELY else "--",
                linewidth=1,
            )
        axes.set(title=title, aspect=1, ylabel="North (m)")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    panels[-1].set_xlabel("East (m)")
    figure.savefig(picture, dpi=80)


if __name__ == "__main__":
    print(machine())
    folder, flight = Path(sys.argv[1]), data("flights", "thermal-sheep")
    found = api.survey([flight / "photos"], folder, DetectSettings(find=("sheep",)))
    labels = api.import_labels(flight / "labels.json", folder / "labels.gpkg", found.output)
    linked = api.link(labels.output, folder / "labels-linked.gpkg")
    print(
        *linked.summary,
        *found.summary,
        api.evaluate(found.output, flight / "labels.json").summary,
        sep="\n",
    )
    draw(
        {"From the labels": linked.output, "From the general model": found.output},
        folder / "links.png",
    )

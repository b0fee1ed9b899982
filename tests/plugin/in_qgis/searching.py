"""A search replayed on a table, its estimate, and how their layers draw."""

import sys

from session import render, report, run

table, folder = sys.argv[1:]
outputs, layers = run("search", INPUT=table, REPLAY="count", BUDGET=0.4, OUTPUT=f"{folder}/s.gpkg")
estimated, grid = run(
    "estimate", COUNTS=outputs["VISITS"], OUTPUT=f"{folder}/e.json", DENSITY=f"{folder}/d.gpkg"
)
colours = {}
for name, layer in {**layers, **grid}.items():
    picture, _ = render([layer], layer.extent(), 600)
    picture.save(f"{folder}/{name}.png")
    colours[name] = len({picture.pixel(x, y) for x in range(0, 600, 3) for y in range(0, 600, 3)})
report(low=estimated["LOW"], high=estimated["HIGH"], colours=colours)

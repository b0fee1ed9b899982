"""Labels in a CSV: a row for each point or box."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.labels.boxes import Rows, around, size_of, stated_size, upright
from skyfauna.labels.locating import Locator
from skyfauna.tables import Table, column_key, read_table

_CENTRES = "cx xc xcenter xcentre centerx centrex"
_COLUMNS = {
    "image": "image imagepath imagename path filename file photo images name",
    "x": f"xmin minx x0 xtl left bboxx x px x1 {_CENTRES} col column",
    "y": "ymin miny y0 ytl top bboxy y py y1 cy yc ycenter ycentre centery centrey row",
    "x_end": "xmax maxx xbr right x2 x1",
    "y_end": "ymax maxy ybr bottom y2 y1",
    **{name: name for name in ("x3", "y3", "x4", "y4")},  # the other corners of a turned box
    "box_width": "bboxwidth boxwidth bboxw boxw w",
    "box_height": "bboxheight boxheight bboxh boxh h",
    "image_width": "imagewidth",
    "image_height": "imageheight",
    "width": "width",
    "height": "height",
    "score": "score",
    "label": "label species class category labels labelname classname",
    "status": "status",
}
_TEXTS = ("image", "label", "status")


def read_label_table(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """A row with no x and y, or with a box of four zeros, lists an image that has no animals."""
    table = read_table(path, _COLUMNS, ("image", "x", "y"), least_cells=1)
    if table.headers.get("x_end") == table.headers["x"]:  # x1 is the only corner
        ends = ("x_end", "y_end")
        table = replace(table, cells={n: c for n, c in table.cells.items() if n not in ends})
    if {"unreviewed", "rejected"} & set(table.cells.get("status", ())):
        raise UserError(f"{path} holds detections that nobody accepted. Give the GeoPackage.")
    found = Locator(path.parent).all_of(table.cells["image"], path)
    images = [found[name] for name in table.cells["image"]]
    numbers = _numbers(table, images)
    rows: Rows = []
    sizes = {}
    labels = table.parsed("label", str, "a label")
    for line, image, label, one in zip(
        table.lines, images, labels, numbers.itertuples(), strict=True
    ):
        others = [] if np.isnan(one.x4) else [one.x3, one.y3, one.x4, one.y4]
        corners = np.array([one.x, one.y, one.x_end, one.y_end, *others])
        if np.isnan(one.x) != np.isnan(one.y):
            raise UserError(f"{path}, line {line} has only one of x and y.")
        try:
            if size := stated_size(*np.nan_to_num([one.image_width, one.image_height])):
                sizes[image] = size
            if not np.isnan(one.x) and (corners.any() or "x_end" not in table.cells):
                rows.append((image, label or "animal", one.score, *around(corners)))
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}.") from error
    # A line with a single cell that names no file is a note.
    marked = {row[0] for row in rows}
    listed = [image for image in found.values() if image in marked or Path(image).is_file()]
    return upright(rows, sizes, path), list(dict.fromkeys(listed))


def _numbers(table: Table, images: list[str]) -> pd.DataFrame:
    """With each box as its two corners, which are the same for a point."""
    names = [name for name in _COLUMNS if name not in _TEXTS]
    cells = {name: table.parsed(name, table.number, "a number") for name in names}
    numbers = pd.DataFrame(cells, dtype=float)
    if len(numbers) and {"width", "height"} <= set(table.cells):
        bare = numbers[["width", "height"]].to_numpy()
        of_image = (
            "x_end" in table.cells
            or "box_width" in table.cells
            or sorted(bare[0]) == sorted(size_of(images[0]) or ())
            # Points on a resized picture: one size, and every point within it.
            or (
                len(bare) > 2 and ((bare == bare[0]) & (numbers[["x", "y"]] <= bare)).all(axis=None)
            )
        )
        owner = "image" if of_image else "box"
        if f"{owner}_width" not in table.cells:
            numbers[[f"{owner}_width", f"{owner}_height"]] = bare
    centred = column_key(table.headers["x"]) in _CENTRES.split()
    for axis, side in (("x", "box_width"), ("y", "box_height")):
        extent = numbers[side].fillna(0)
        numbers[axis] -= extent / 2 if centred else 0
        numbers[f"{axis}_end"] = numbers[f"{axis}_end"].fillna(numbers[axis] + extent)
    return numbers

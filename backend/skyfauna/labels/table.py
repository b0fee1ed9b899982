"""Labels in a CSV: a row for each point or box."""

from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.labels.boxes import Rows, around, size_of, stated_size, upright
from skyfauna.labels.locating import Locator
from skyfauna.tables import Table, column_key, read_table

_CENTRES = "cx xc xcenter xcentre centerx"
_COLUMNS = {
    "image": "image imagepath imagename path filename file photo images name",
    "x": f"xmin x0 x1 left bboxx x px {_CENTRES} col column",
    "y": "ymin y0 y1 top bboxy y py cy yc ycenter ycentre centery row",
    "x_end": "xmax x2 x1 right",
    "y_end": "ymax y2 y1 bottom",
    "box_width": "bboxwidth boxwidth w",
    "box_height": "bboxheight boxheight h",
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
        corners = np.array([one.x, one.y, one.x_end, one.y_end])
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

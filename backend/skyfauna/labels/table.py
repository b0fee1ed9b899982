"""Read labels from a CSV with one row per point or box."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from skyfauna.errors import UserError
from skyfauna.labels.boxes import Labels, Rows, around, size_of, stated_size, upright
from skyfauna.labels.image_paths import Locator
from skyfauna.tables import Table, column_key, read_table

_CENTRES = "cx xc xcenter xcentre centerx centrex"
DETAILS = {
    "label": "label species class category labels labelname classname ageclass",
    "score": "score",
    "status": "status",
    "reviewer": "reviewer observer annotator author countedby",
    "count": "count individualcount groupsize",
}
"""The optional columns of a table or layer of labels, with their accepted spellings."""
_COLUMNS = {
    "image": "image imagepath imagename path filename file photo images name",
    "x": f"xmin minx x0 xtl left bboxx x px x1 {_CENTRES} col column",
    "y": "ymin miny y0 ytl top bboxy y py y1 cy yc ycenter ycentre centery centrey row",
    "x_end": "xmax maxx xbr right x2 x1",
    "y_end": "ymax maxy ybr bottom y2 y1",
    **{name: name for name in ("x3", "y3", "x4", "y4")},  # the other corners of a rotated box
    "box_width": "bboxwidth boxwidth bboxw boxw w",
    "box_height": "bboxheight boxheight bboxh boxh h",
    "image_width": "imagewidth",
    "image_height": "imageheight",
    "width": "width",
    "height": "height",
    **DETAILS,
}
_TEXTS = ("image", "label", "status", "reviewer", "count")


def has_columns(path: Path, names: Mapping[str, str], required: Sequence[str]) -> bool:
    try:
        read_table(path, names, required, least_cells=1)
    except UserError as error:
        if "has no header row" not in str(error):
            raise
        return False
    return True


def names_images(path: Path) -> bool:
    """Whether the table has an image column. `name` does not count: it may be the animal's."""
    names = _COLUMNS | {"image": _COLUMNS["image"].removesuffix(" name")}
    return has_columns(path, names, ("image", "x", "y"))


def refuse_groups(table: Table) -> None:
    for line, count in zip(
        table.lines, table.parsed("count", table.number, "a number"), strict=True
    ):
        if count and count > 1:
            raise UserError(
                f"{table.path}, row {line} has a {table.headers['count']} of {count:g}, and a "
                "label is one animal. Mark each, or rename that field if it means something else."
            )


def read_label_table(path: Path, among: Sequence[str]) -> Labels:
    """A row with no x and y, or with a box of four zeros, lists an image that has no animals."""
    table = read_table(path, _COLUMNS, ("image", "x", "y"), least_cells=1)
    if table.headers.get("x_end") == table.headers["x"]:  # x1 is the only corner
        ends = ("x_end", "y_end")
        table = replace(table, cells={n: c for n, c in table.cells.items() if n not in ends})
    if {"unreviewed", "rejected"} & set(table.cells.get("status", ())):
        raise UserError(f"{path} holds detections that nobody accepted. Give the GeoPackage.")
    refuse_groups(table)
    found = Locator(path.parent, among).all_of(table.cells["image"], path)
    images = [found[name] for name in table.cells["image"]]
    numbers = _numbers(table, images)
    rows: Rows = []
    sizes, reviewers = {}, []
    labels, people = (table.parsed(name, str, "text") for name in ("label", "reviewer"))
    for line, image, label, person, one in zip(
        table.lines, images, labels, people, numbers.itertuples(), strict=True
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
                reviewers.append(person)
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}.") from error
    # A line with a single cell that names no file is a note.
    marked = {row[0] for row in rows}
    listed = [image for image in found.values() if image in marked or Path(image).is_file()]
    return Labels(upright(rows, sizes, path).assign(reviewer=reviewers), [*dict.fromkeys(listed)])


def _numbers(table: Table, images: list[str]) -> pd.DataFrame:
    """The numeric columns, with each box as two corners. A point's corners are equal."""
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

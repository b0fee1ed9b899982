"""Read the native formats of three labelling tools: DotDotGoose, LabelMe and CVAT."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element  # nosec B405

import numpy as np

from skyfauna.errors import ImageError, UserError
from skyfauna.events import some
from skyfauna.imagery.photo import open_picture
from skyfauna.labels.boxes import MALFORMED, Labels, Rows, around, read_json, stated_size, upright
from skyfauna.labels.image_paths import Locator
from skyfauna.layers.schema import UNNAMED


def read_dotdotgoose(path: Path, among: Sequence[str]) -> Labels:
    """Read a .pnt file. An image with no points is empty, as in DotDotGoose's own export."""
    data, sizes = read_json(path), {}
    try:
        files = Locator(path.parent, among).all_of(data["points"], path)
        rows: Rows = [
            (files[name], label, np.nan, *around([point["x"], point["y"]]))
            for name, classes in data["points"].items()
            for label, points in classes.items()
            for point in points
        ]
    except MALFORMED as error:
        raise UserError(f"{path} is not a DotDotGoose file of points ({error!r}).") from error
    for image in files.values():
        # DotDotGoose shows a JPEG as it is stored, without its EXIF rotation.
        with suppress(ImageError), open_picture(image) as picture:
            sizes[image] = picture.size
    marked = {row[0] for row in rows}
    bare = [Path(image).name for image in files.values() if image not in marked]
    said = (
        f"{path.name} does not say if these were looked at. They are taken as empty: {some(bare)}."
    )
    return Labels(upright(rows, sizes, path), list(files.values()), cautions=[said] if bare else [])


def is_labelme(data: Any) -> bool:
    return isinstance(data, dict) and "shapes" in data and "imagePath" in data


def read_labelme(files: Sequence[Path], source: Path, among: Sequence[str]) -> Labels:
    """Read one JSON file per image. Shapes with the same label and `group_id` are one animal."""
    rows: Rows = []
    locator = Locator(source if source.is_dir() else source.parent, among)
    sizes, images = {}, []
    for path in files:
        if not is_labelme(data := read_json(path)):
            continue
        try:
            images.append(image := locator.all_of([data["imagePath"]], path)[data["imagePath"]])
            if size := stated_size(data.get("imageWidth"), data.get("imageHeight")):
                sizes[image] = size
            animals: dict[tuple[object, ...], list[Any]] = {}
            for number, shape in enumerate(data["shapes"]):
                points = np.array(shape["points"], float)
                if shape.get("shape_type") == "circle":  # its centre, and a point on it
                    points = points[0] + np.linalg.norm(points[1] - points[0]) * np.array(
                        [[-1], [1]]
                    )
                score = np.nan if shape.get("score") is None else float(shape["score"])
                group = (number,) if shape.get("group_id") is None else shape["group_id"]
                animals.setdefault((shape.get("label") or UNNAMED, group), [score]).append(points)
            rows += [
                (image, str(label), score, *around(np.vstack(parts)))
                for (label, _), (score, *parts) in animals.items()
            ]
        except MALFORMED as error:
            raise UserError(f"{path} is not a readable LabelMe file ({error!r}).") from error
    if len(set(images)) < len(images):
        twice = next(image for image in images if images.count(image) > 1)
        raise UserError(f"Two files in {source} label {twice}. Keep one.")
    return Labels(upright(rows, sizes, source), images)


def read_cvat(root: Element, path: Path, among: Sequence[str]) -> Labels:
    """Read the format "CVAT for images 1.1"."""
    if not (pictures := root.findall("image")):
        raise UserError(f"{path} lists no images. Export it as CVAT for images.")
    rows: Rows = []
    sizes = {}
    try:
        files = Locator(path.parent, among).all_of([one.attrib["name"] for one in pictures], path)
        for picture in pictures:
            image = files[picture.attrib["name"]]
            if size := stated_size(picture.get("width"), picture.get("height")):
                sizes[image] = size
            for shape in picture:
                label = shape.get("label") or UNNAMED
                rows += [(image, label, np.nan, *around(one)) for one in _cvat_animals(shape)]
    except MALFORMED as error:
        raise UserError(f"{path} is not a readable CVAT file ({error!r}).") from error
    people = (root.findtext(f"meta/*/{role}/username") for role in ("assignee", "owner"))
    author = next(filter(None, people), None)
    return Labels(upright(rows, sizes, path), list(files.values()), author=author)


def _cvat_animals(shape: Element) -> Iterator[Any]:
    """The points that each animal's box must hold. One `points` shape may mark many animals."""

    def numbers(*names: str) -> Any:
        return np.array([shape.attrib[name] for name in names], float)

    def listed(element: Element) -> Any:
        return np.array([one.split(",") for one in element.attrib["points"].split(";")], float)

    if shape.tag in ("box", "ellipse"):
        if shape.tag == "box":
            start, end = numbers("xtl", "ytl"), numbers("xbr", "ybr")
            centre, reach = (start + end) / 2, (end - start) / 2
        else:
            centre, reach = numbers("cx", "cy"), numbers("rx", "ry")
        angle = np.radians(float(shape.get("rotation") or 0))
        turned = np.abs([[np.cos(angle), np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * reach
        reach = np.linalg.norm(turned, 1 if shape.tag == "box" else 2, axis=1)
        yield [centre - reach, centre + reach]
    elif shape.tag == "mask":
        yield [start := numbers("left", "top"), start + numbers("width", "height")]
    elif shape.tag == "points":
        yield from listed(shape)
    elif shape.tag in ("polygon", "polyline"):
        yield listed(shape)
    elif shape.tag == "skeleton":
        yield np.vstack([listed(one) for one in shape.iter("points") if one.get("outside") != "1"])
    elif shape.tag != "tag":
        raise ValueError(f"a {shape.tag} cannot be read")

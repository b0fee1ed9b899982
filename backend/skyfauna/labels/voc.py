"""Read Pascal VOC labels, with one XML file per image."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element  # nosec B405

import numpy as np

from skyfauna.errors import UserError
from skyfauna.files import absolute, folded_parts
from skyfauna.labels.boxes import Labels, Rows, around, read_xml, stated_size, upright
from skyfauna.labels.image_paths import Locator

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(files: Sequence[Path], folder: Path, among: Sequence[str]) -> Labels:
    rows: Rows = []
    locator, sizes, labelled = Locator(folder, among), {}, dict[str, Path]()
    for path in files:
        if (root := read_xml(path)).tag != "annotation":
            continue
        try:
            image = _image_of(root, path, locator)
            if size := stated_size(root.findtext("size/width"), root.findtext("size/height")):
                sizes[image] = size
            for one in root.iter("object"):
                box = around([float(one.findtext(f"bndbox/{side}", "")) for side in _SIDES])
                rows.append((image, (one.findtext("name") or "animal").strip(), np.nan, *box))
        except (ValueError, TypeError, LookupError) as error:
            raise UserError(f"{path} is not a readable VOC annotation: {error}.") from error
        if (other := labelled.setdefault(image, path)) != path:
            raise UserError(
                f"{other} and {path} both label {image}. Keep one, or add the other's image."
            )
    return Labels(upright(rows, sizes, folder), list(labelled))


def _image_of(root: Element, path: Path, locator: Locator) -> str:
    """Find the image by the XML file's name first. The name inside is stale after a renaming."""
    inside = (root.findtext("filename") or "").strip()
    own = inside if folded_parts(inside)[-1] == folded_parts(path.name)[-1] else path.name
    hints = folded_parts(f"{root.findtext('folder') or ''}/x")[:-1]
    for name in filter(None, (own, inside)):
        as_named = name != path.name and locator.as_named(name, path.parent)
        if image := as_named or locator.search(name, path, hints)[1]:
            return image
    return absolute(inside.replace("\\", "/") or path.stem, path.parent)

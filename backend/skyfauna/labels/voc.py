"""Pascal VOC labels: an XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element  # nosec B405

import numpy as np
import pandas as pd
from defusedxml import ElementTree

from skyfauna.errors import UserError
from skyfauna.files import absolute, files_under, folded_parts, within_limit
from skyfauna.labels.boxes import MAX_LABEL_MB, Rows, around, stated_size, upright
from skyfauna.labels.locating import Locator

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def read_voc(folder: Path) -> tuple[pd.DataFrame, list[str]]:
    rows: Rows = []
    locator, sizes, labelled = Locator(folder), {}, dict[str, Path]()
    for path in (file for file in files_under(folder) if file.suffix.lower() == ".xml"):
        try:
            root = ElementTree.parse(within_limit(path, MAX_LABEL_MB)).getroot()
            if root.tag != "annotation":
                continue
            image = _image_of(root, path, locator)
            if size := stated_size(root.findtext("size/width"), root.findtext("size/height")):
                sizes[image] = size
            for one in root.iter("object"):
                box = around([float(one.findtext(f"bndbox/{side}")) for side in _SIDES])
                rows.append((image, (one.findtext("name") or "animal").strip(), np.nan, *box))
        except (ElementTree.ParseError, ValueError, TypeError, LookupError) as error:
            raise UserError(f"{path} is not a readable VOC annotation: {error}.") from error
        if (other := labelled.setdefault(image, path)) != path:
            raise UserError(
                f"{other} and {path} both label {image}. Keep one, or add the other's image."
            )
    return upright(rows, sizes, folder), list(labelled)


def _image_of(root: Element, path: Path, locator: Locator) -> str:
    """Files are renamed in pairs, which leaves the name inside stale, so the XML's own leads."""
    inside = (root.findtext("filename") or "").strip()
    own = inside if folded_parts(inside)[-1] == folded_parts(path.name)[-1] else path.name
    hints = folded_parts(f"{root.findtext('folder') or ''}/x")[:-1]
    for name in filter(None, (own, inside)):
        as_named = name != path.name and locator.as_named(name, path.parent)
        if image := as_named or locator.search(name, path, hints)[1]:
            return image
    return absolute(inside.replace("\\", "/") or path.stem, path.parent)

"""Self-contained HTML pages. Every value is escaped, and nothing is fetched when one is opened."""

import base64
import io
from typing import Any

import jinja2
import PIL.Image

from skyfauna.geometry import Array

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("skyfauna.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(values)


def embedded(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnail(rgb: Array, side_px: int = 160) -> str:
    picture, stream = PIL.Image.fromarray(rgb), io.BytesIO()
    picture.thumbnail((side_px, side_px))
    picture.save(stream, "JPEG", quality=80)
    return embedded(stream.getvalue(), "jpeg")

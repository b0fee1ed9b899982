"""The properties in an XMP packet, as cameras really write it."""

import re
from xml.sax import ContentHandler, SAXException  # nosec B406
from xml.sax.xmlreader import AttributesImpl  # nosec B406

from defusedxml import sax

from skyfauna.errors import ImageError

MAX_XMP_BYTES = 1_000_000  # a guess, far above what any camera writes
MAX_XMP_DEPTH = 100  # levels of nesting. The same
# Cameras copy what the pilot typed, such as a mission's name, into the packet as it is.
_BARE_AMPERSAND = re.compile(r"&(?!(amp|lt|gt|quot|apos|#\d+|#x[\da-fA-F]+);)")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_SCAFFOLDING = {"xmpmeta", "rdf", "description", "seq", "bag", "alt", "li"}


def properties(image: str, packet: bytes) -> dict[str, str]:
    """The packet's attributes and elements, by name in lower case and without a prefix.

    A structure's field is also listed with the structure's name before it, as in
    `cameraorientationnedpitch`.
    """
    if len(packet) > MAX_XMP_BYTES:
        raise ImageError(image, f"its XMP is over the limit of {MAX_XMP_BYTES:,} bytes")
    text = packet[packet.find(b"<") : packet.rfind(b">") + 1].decode(errors="replace")
    if not text:
        return {}
    collector = _Collector(image)
    try:
        sax.parseString(_BARE_AMPERSAND.sub("&amp;", _CONTROL.sub("", text)).encode(), collector)
    except (SAXException, ValueError, LookupError) as error:
        # Without its XMP, a tilted camera would be placed as if it looked straight down.
        raise ImageError(image, f"its XMP is damaged ({error})") from error
    # Where names clash, the outermost property keeps its own.
    found = sorted(collector.found, key=lambda pair: -len(pair[0]))
    return {"".join(names[-n:]): value for names, value in found for n in (2, 1)}


class _Collector(ContentHandler):
    def __init__(self, image: str) -> None:
        super().__init__()
        self.found: list[tuple[list[str], str]] = []
        self._image = image
        self._open: list[str] = []
        self._text: list[str] = []

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        if len(self._open) == MAX_XMP_DEPTH:
            cause = f"its XMP is nested past the limit of {MAX_XMP_DEPTH} levels"
            raise ImageError(self._image, cause)
        self._open.append(name)
        self._text = []
        for attribute, value in attrs.items():
            self._add([*self._open, attribute], value)

    def characters(self, content: str) -> None:
        self._text.append(content)

    def endElement(self, name: str) -> None:
        self._add(self._open, "".join(self._text))
        self._open.pop()
        self._text = []

    def _add(self, path: list[str], value: str) -> None:
        if value := value.strip():
            names = (name.rpartition(":")[2].lower() for name in path)
            self.found.append(([name for name in names if name not in _SCAFFOLDING], value))

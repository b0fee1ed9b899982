"""QGIS styles, stored in the GeoPackage so that they come with it however it is opened.

Colours are from the Okabe-Ito palette, which colour-blind readers can tell apart. Footprints
are not filled, since dozens overlap and would hide the map.
"""

import colorsys
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405

import pandas as pd

from skyfauna.layers import schema

_YELLOW, _GREEN, _RED, _ORANGE = "240,228,66", "0,158,115", "213,94,0", "230,159,0"
_BLUE, _SKY, _PINK, _GREY = "0,114,178", "86,180,233", "204,121,167", "120,120,120"
_STATUSES = schema.UNREVIEWED, schema.ACCEPTED, schema.REJECTED
_WHITE = "255,255,255"
_OF_CLASSES = _YELLOW, _SKY, _PINK, _ORANGE, _GREEN, _BLUE
"""Class colours, for the most common label first. Red is reserved for rejected boxes."""
_MOST_CLASSES = 30  # labels that get a colour of their own. A guess
_GOLDEN_TURN = 0.382  # the golden angle as a share of the hue circle, which keeps new colours apart
_DASHED_UNTIL_ACCEPTED = "if(status = 'accepted', 'solid', 'dash')"
_GRADED = {"density": "per_km2", "remaining": "expected"}
_FEW_TO_MANY = "254,240,217", "253,204,138", "252,141,89", "227,74,51", "179,0,0"
_EARLY_TO_LATE = "68,1,84", "59,82,139", "33,145,140", "94,201,98", "253,231,37"
_FIRST_IS_DARKEST = "set_color_part(ramp_color('Viridis', \"visit\" / {last}), 'alpha', 150)"
_KIND_OF_LINK = (
    "CASE WHEN status = 'rejected' THEN '{3}' WHEN status = 'accepted' THEN '{2}' "
    "WHEN probability < 0.8 THEN '{1}' ELSE '{0}' END"
)
# The plugin supplies the map tip's picture. Without it, the tip is only text. Labels are escaped.
_CROP = """[% try(eval('skyfauna_crop()'), '') %]"""
_LABEL = """<b>[% replace("label", array('&', '<'), array('&amp;', '&lt;')) %]</b>"""
_TIPS = {
    "detections": f"""{_CROP}{_LABEL} [% round("score", 2) %]""",
    "individuals": _CROP + _LABEL + """ [% to_int("individual") %],"""
    """ seen [% to_int("sightings") %] times""",
}
_DOT_WHEN_SMALL = """if(coalesce("length_m", 1) * 1000 / @map_scale < 1.5, 1.5, 0)"""
# Rasters are left out: the form would try to load a whole mosaic.
_PHOTO = (
    r"""if(regexp_match(lower("image"), '\\.(jpe?g|png|webp|bmp)$'), """
    r"""if(regexp_match("image", '^(/|[A-Za-z]:)'), '', """
    r"""file_path(layer_property(@layer, 'path')) || '/') || "image", NULL)"""
)


def styles_table(frames: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The table from which QGIS takes each layer's default style."""
    rows = [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom",
            "styleName": name,
            "styleQML": tostring(style(name, frames), "unicode"),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "Skyfauna",
            "owner": "",
            "ui": "",
            "update_time": pd.Timestamp.now("UTC").floor("s"),
        }
        for name in frames
        if schema.GEOMETRY_TYPES[name]
    ]
    return pd.DataFrame(rows)


def style(name: str, frames: Mapping[str, pd.DataFrame]) -> Element:
    frame = frames[name]
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Fields|Forms|MapTips")
    root.append(_renderer(name, frame, _colours(frames.get("detections", frame))))
    if "image" in frame:
        _photo_in_form(root)
    if name in _TIPS:
        SubElement(root, "mapTip", enabled="1").text = _TIPS[name]
    if name in ("detections", "links", "conflicts"):
        _widget(root, "status", "ValueMap", {"map": {status: status for status in _STATUSES}})
    if name == "detections":
        drawn = {"field": "status", "expression": f"'{schema.ACCEPTED}'"}
        SubElement(SubElement(root, "defaults"), "default", drawn)
    return root


def _colours(rows: pd.DataFrame) -> dict[str, str]:
    """Each label's colour, which detections and individuals share."""
    labels = rows["label"].value_counts().sort_index() if "label" in rows else pd.Series()
    names = labels.sort_values(ascending=False, kind="stable").index[:_MOST_CLASSES]
    hues = (colorsys.hsv_to_rgb(0.78 + n * _GOLDEN_TURN, 0.6, 1) for n in range(len(names)))
    more = (",".join(str(round(255 * part)) for part in rgb) for rgb in hues)
    return {
        name: colour
        for name, colour in zip(names, (*_OF_CLASSES, *more), strict=False)
        if str(name).isprintable()  # XML cannot hold control characters
    }


def _renderer(name: str, frame: pd.DataFrame, colours: dict[str, str]) -> Element:
    if name == "detections":
        draw = _marker if "Point" in set(frame.geom_type) else _box
        classes = {label: draw(colour) for label, colour in colours.items()}
        classes |= {schema.REJECTED: _cross(_RED) if draw is _marker else _area(_RED, 0, 0.2)}
        return _by("""if(status = 'rejected', status, "label")""", classes | {"": draw(_WHITE)})
    if name == "coverage":
        states = {
            schema.PROCESSED: _area(_GREEN, 0, 0.08),
            schema.FAILED: _area(_RED, 255, 0.4, "diagonal_x"),
            schema.SKIPPED: _area(_GREY, 255, 0.1, "b_diagonal"),
        }
        return _by("state", states)
    if name == "results":
        last = '"occasion" = array_last(array_agg("occasion"))'
        shown = f"""if("label" = 'all' AND {last}, "standing", '')"""
        colours = {"draft": _YELLOW, "checked": _SKY, "complete": _GREEN}
        return _by(shown, {word: _area(colour, 30, 0.6) for word, colour in colours.items()})
    if name == "audit":
        classes = {"to audit": _area(_ORANGE, 0, 0.8), "complete": _area(_GREEN, 0, 0.8)}
        return _by("if(\"complete\", '{1}', '{0}')".format(*classes), classes)
    if name == "individuals":
        classes = {label: _marker(colour, 2.8) for label, colour in colours.items()}
        classes |= {(doubted := "doubted, not counted"): _cross(_GREY), "": _marker(_WHITE, 2.8)}
        return _by(f"""if("counted", "label", '{doubted}')""", classes)
    if name == "links":
        classes = {
            "likely": _line(_SKY, 0.45, "solid"),
            "doubtful": _line(_ORANGE, 0.45, "dash"),
            "confirmed": _line(_GREEN, 0.45, "solid"),
            "rejected": _line(_RED, 0.3, "dot"),
        }
        return _by(_KIND_OF_LINK.format(*classes), classes)
    if name in _GRADED:
        return _graded(frame[_GRADED[name]], _dot if name == "remaining" else _cell)
    if name == "units":
        draw = _dot if "Point" in set(frame.geom_type) else _cell
        return _graded(frame["visit"], draw, _EARLY_TO_LATE)
    if name == "footprints" and "visit" in frame and frame["visit"].notna().any():
        visited = _area(_BLUE, 0, 0.15)
        _defined(
            visited[0], "outlineColor", _FIRST_IS_DARKEST.format(last=int(frame["visit"].max()))
        )
        classes = {
            "visited (purple first, yellow last)": visited,
            "not visited": _area(_GREY, 90, 0.1, "b_diagonal"),
        }
        return _by("if(\"visit\" IS NULL, '{1}', '{0}')".format(*classes), classes)
    plain = {
        "footprints": _area(_BLUE, 0, 0.2),
        "weak": _cross(_GREY) if "Point" in set(frame.geom_type) else _area(_GREY, 0, 0.2),
        "gaps": _area(_ORANGE, 130, 0.3),
        "conflicts": _ring(_RED),
        "route": _line(_GREY, 0.15, "dot"),
    }
    renderer = Element("renderer-v2", type="singleSymbol")
    SubElement(renderer, "symbols").append(plain[name])
    return renderer


def _graded(
    values: pd.Series, draw: Callable[[str], Element], colours: Sequence[str] = _FEW_TO_MANY
) -> Element:
    """A graduated renderer. Counts use a square-root scale, since a few cells hold most animals."""
    top = float(max(values.dropna(), default=0)) or 1.0
    power = 2 if colours is _FEW_TO_MANY else 1
    edges = [top * (step / len(colours)) ** power for step in range(len(colours) + 1)]
    renderer = Element("renderer-v2", type="graduatedSymbol", attr=str(values.name))
    ranges, drawn = SubElement(renderer, "ranges"), SubElement(renderer, "symbols")
    for number, (colour, (low, high)) in enumerate(zip(colours, pairwise(edges), strict=True)):
        label = " to ".join(f"{float(f'{edge:.2g}'):g}" for edge in (low, high))
        limits = {"lower": str(low), "upper": str(high * 1.000001)}
        SubElement(ranges, "range", limits, label=label, symbol=str(number), render="true")
        drawn.append(symbol := draw(colour))
        symbol.set("name", str(number))
    return renderer


def _cell(colour: str) -> Element:
    return _area(colour, 200, 0.05)


def _dot(colour: str) -> Element:
    options = {"color": f"{colour},255", "outline_style": "no", "size": 1.8}
    return _symbol("marker", ("SimpleMarker", options))


def _by(expression: str, symbols: dict[str, Element]) -> Element:
    renderer = Element("renderer-v2", type="categorizedSymbol", attr=expression)
    categories, drawn = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for number, (value, symbol) in enumerate(symbols.items()):
        symbol.set("name", str(number))
        names = {"value": value, "label": value or "other"}  # an empty value takes all the rest
        SubElement(categories, "category", names, symbol=str(number), render="true")
        drawn.append(symbol)
    return renderer


def _symbol(kind: str, *layers: tuple[str, dict[str, object]]) -> Element:
    symbol = Element("symbol", type=kind, name="0", alpha="1")
    for layer_class, options in layers:
        _options(SubElement(symbol, "layer", {"class": layer_class, "enabled": "1"}), options)
    return symbol


def _fill(colour: str, alpha: int, width_mm: float, pattern: str) -> tuple[str, dict[str, object]]:
    outline = {"outline_color": f"{colour},255", "outline_width": width_mm, "joinstyle": "miter"}
    return "SimpleFill", {"color": f"{colour},{alpha}", "style": pattern, **outline}


def _area(colour: str, alpha: int, width_mm: float, pattern: str = "solid") -> Element:
    return _symbol("fill", _fill(colour, alpha, width_mm, pattern))


def _box(colour: str) -> Element:
    """A box with a black casing, so that it shows on snow and on water. Zoomed out, it is a dot."""
    dot: tuple[str, dict[str, object]] = "CentroidFill", {"point_on_all_parts": 0}
    symbol = _symbol("fill", _fill("0,0,0", 0, 0.7, "no"), _fill(colour, 0, 0.4, "no"), dot)
    _defined(symbol[1], "outlineStyle", _DASHED_UNTIL_ACCEPTED)
    symbol[-1].append(marker := _marker(colour))
    marker.set("name", "@0@2")
    _defined(marker[0], "size", _DOT_WHEN_SMALL)
    return symbol


def _defined(layer: Element, name: str, expression: str) -> None:
    value = {"active": "true", "type": "3", "expression": expression}
    properties = SubElement(layer, "data_defined_properties")
    _options(properties, {"type": "collection", "properties": {name: value}})


def _marker(colour: str, size_mm: float = 2.0) -> Element:
    options = {"color": f"{colour},255", "outline_color": "0,0,0,255", "size": size_mm}
    return _symbol("marker", ("SimpleMarker", options))


def _ring(colour: str) -> Element:
    options = {
        "color": "0,0,0,0",
        "outline_color": f"{colour},255",
        "outline_width": 0.8,
        "size": 6,
    }
    return _symbol("marker", ("SimpleMarker", options))


def _cross(colour: str) -> Element:
    options = {"name": "cross2", "outline_color": f"{colour},255", "outline_width": 0.4, "size": 2}
    return _symbol("marker", ("SimpleMarker", options))


def _line(colour: str, width_mm: float, dashes: str) -> Element:
    options = {"line_color": f"{colour},255", "line_width": width_mm, "line_style": dashes}
    return _symbol("line", ("SimpleLine", options))


def _photo_in_form(root: Element) -> None:
    virtual = {"name": "photo", "type": "10", "typeName": "string", "expression": _PHOTO}
    SubElement(SubElement(root, "expressionfields"), "field", virtual)
    viewer = {
        "DocumentViewer": 1,
        "DocumentViewerWidth": 480,
        "UseLink": "true",
        "FileWidget": "true",
    }
    _widget(root, "photo", "ExternalResource", viewer)


def _widget(root: Element, field: str, kind: str, options: Mapping[str, object]) -> None:
    if (fields := root.find("fieldConfiguration")) is None:
        fields = SubElement(root, "fieldConfiguration")
    widget = SubElement(SubElement(fields, "field", name=field), "editWidget", type=kind)
    _options(SubElement(widget, "config"), options)


def _options(parent: Element, values: Mapping[str, object], **name: str) -> None:
    group = SubElement(parent, "Option", {"type": "Map", **name})
    for key, value in values.items():
        if isinstance(value, Mapping):
            _options(group, value, name=key)
        else:
            SubElement(group, "Option", type="QString", name=key, value=str(value))

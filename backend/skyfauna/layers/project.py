"""Write a QGIS project file without QGIS."""

from collections.abc import Collection, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement  # nosec B405

from geopandas import GeoDataFrame
from pyproj import CRS

from skyfauna.files import relative
from skyfauna.layers import schema
from skyfauna.layers.styles import style
from skyfauna.outputs import replacing


def write_project(
    output: Path,
    title: str,
    layers: Mapping[str, GeoDataFrame],
    geopackage: Path,
    raster: Path,
    shown: Collection[str],
) -> None:
    """Write a project with the GeoPackage's layers over a raster in the same CRS."""
    frames = {
        name: frame
        for name in schema.GEOMETRY_TYPES
        if isinstance(frame := layers.get(name), GeoDataFrame)
    }
    extent = frames["coverage"]
    root = Element("qgis", version="3.22.0", projectname=title)
    SubElement(root, "title").text = title
    _crs(root, "projectCrs", extent.crs)
    switches = SubElement(SubElement(root, "properties"), "SpatialRefSys")
    SubElement(switches, "ProjectionsEnabled", type="int").text = "1"
    canvas = SubElement(root, "mapcanvas", name="theMapCanvas")
    bounds = SubElement(canvas, "extent")
    for side, value in zip(("xmin", "ymin", "xmax", "ymax"), extent.total_bounds, strict=True):
        SubElement(bounds, side).text = str(value)
    _crs(canvas, "destinationsrs", extent.crs)
    tree, listed = SubElement(root, "layer-tree-group"), SubElement(root, "projectlayers")
    tree = SubElement(tree, "layer-tree-group", name=geopackage.stem, checked="Qt::Checked")

    def add(name: str, file: Path, suffix: str, kind: str, provider: str) -> Element:
        checked = "Qt::Checked" if name in shown or kind == "raster" else "Qt::Unchecked"
        SubElement(tree, "layer-tree-layer", id=f"skyfauna_{name}", name=name, checked=checked)
        layer = SubElement(listed, "maplayer", type=kind)
        source = f"./{relative(str(file.resolve()), output.resolve().parent)}{suffix}"
        texts = {
            "id": f"skyfauna_{name}",
            "datasource": source,
            "layername": name,
            "provider": provider,
        }
        for tag, text in texts.items():
            SubElement(layer, tag).text = text
        _crs(layer, "srs", extent.crs)
        return layer

    for name in frames:
        add(name, geopackage, f"|layername={name}", "vector", "ogr").extend(style(name, frames))
    add(raster.stem, raster, "", "raster", "gdal")
    with replacing(output) as scratch:
        ElementTree(root).write(scratch, "utf-8", xml_declaration=True)


def _crs(parent: Element, tag: str, crs: CRS) -> None:
    system = SubElement(SubElement(parent, tag), "spatialrefsys")
    SubElement(system, "wkt").text = crs.to_wkt()
    SubElement(system, "authid").text = ":".join(crs.to_authority() or ())

"""A GeoTIFF copy, as displayed, of a raster that only QGIS can read (WMS, XYZ, ECW, MrSID)."""

from __future__ import annotations

import math
import shutil
import tempfile
from pathlib import Path

from qgis.core import (
    QgsCoordinateTransform,
    QgsDistanceArea,
    QgsPointXY,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import Qt

_BACKEND_READS = (
    ".tif",
    ".tiff",
    ".vrt",
    ".jp2",
    ".img",
    ".jpg",
    ".jpeg",
    ".png",
    ".webp",
    ".gpkg",
)
_WINDOW_PX = 2048  # the side of each block that is read. A guess at what map servers allow
MAX_GIGAPIXELS = 20  # a guess at the largest copy that is not a mistake


def needs_copy(layer: QgsRasterLayer) -> bool:
    source = layer.source()
    on_disk = source.startswith(("http", "/vsicurl/")) or Path(source).is_file()
    readable = (
        layer.providerType() == "gdal" and on_disk and source.lower().endswith(_BACKEND_READS)
    )
    return not readable or layer.crs() != layer.dataProvider().crs()


class RasterCopy:
    """Create it on the main thread, as layers need. `write` may run on any thread."""

    def __init__(
        self,
        layer: QgsRasterLayer,
        area: QgsVectorLayer | None,
        gsd_m: float | None,
        context: QgsProcessingContext,
    ) -> None:
        self._name, self._crs, self._extent = layer.name(), layer.crs(), layer.extent()
        self._transforms = context.transformContext()
        if area:
            to_layer = QgsCoordinateTransform(area.crs(), self._crs, self._transforms)
            self._extent = self._extent.intersect(to_layer.transformBoundingBox(area.extent()))
        if self._extent.isEmpty():
            raise QgsProcessingException(f"{self._name} lies outside the area of interest.")
        if layer.dataProvider().xSize():
            pixel_size = layer.rasterUnitsPerPixelX(), layer.rasterUnitsPerPixelY()
        elif area and gsd_m:
            pixel_size = self._pixel_size(gsd_m)
        else:
            raise QgsProcessingException(
                f"{self._name} is a map service with no fixed pixel size. Give an area of interest "
                "and a ground resolution under the advanced parameters."
            )
        sides = self._extent.width() / pixel_size[0], self._extent.height() / pixel_size[1]
        self._size = [max(round(side), 1) for side in sides]
        if math.prod(self._size) > MAX_GIGAPIXELS * 1e9:
            raise QgsProcessingException(
                f"A copy of {self._name} would be over {MAX_GIGAPIXELS} gigapixels. Give a smaller "
                "area of interest."
            )
        self._pipe = QgsRasterPipe()
        self._pipe.set(layer.dataProvider().clone())
        self._pipe.set(layer.renderer().clone())

    def _pixel_size(self, gsd_m: float) -> tuple[float, float]:
        """A pixel of `gsd_m` metres on the ground, as width and height in the layer's units."""
        ruler = QgsDistanceArea()
        ruler.setSourceCrs(self._crs, self._transforms)
        ruler.setEllipsoid("WGS84")
        centre, step = self._extent.center(), self._extent.width() / 100
        across = ruler.measureLine(centre, QgsPointXY(centre.x() + step, centre.y()))
        down = ruler.measureLine(centre, QgsPointXY(centre.x(), centre.y() + step))
        return gsd_m * step / across, gsd_m * step / down

    def write(self, beside: Path, feedback: QgsProcessingFeedback) -> str:
        """Write into a new folder beside the output. Returns the mosaic's path."""
        feedback.setProgressText(f"Copying {self._name}, which only QGIS can read")
        beside.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{beside.stem}-imagery-", dir=beside.parent))
        writer = QgsRasterFileWriter(str(copy := folder / "mosaic.tif"))
        writer.setMaxTileWidth(_WINDOW_PX)
        writer.setMaxTileHeight(_WINDOW_PX)
        # QGIS 3.44 renamed this method.
        set_options = getattr(writer, "setCreationOptions", None) or writer.setCreateOptions
        set_options(["COMPRESS=DEFLATE", "TILED=YES", "BIGTIFF=IF_SAFER"])
        progress = QgsRasterBlockFeedback()
        direct = Qt.ConnectionType.DirectConnection
        feedback.canceled.connect(progress.cancel, direct)
        progress.progressChanged.connect(feedback.setProgress, direct)
        status = writer.writeRaster(
            self._pipe, *self._size, self._extent, self._crs, self._transforms, progress
        )
        # Fail on any error: a tile that the server did not send would look like nodata.
        if status != QgsRasterFileWriter.WriterError.NoError or progress.errors():
            shutil.rmtree(folder)
            cause = (
                "cancelled" if feedback.isCanceled() else "; ".join(progress.errors()[:3]) or status
            )
            raise QgsProcessingException(f"{self._name} could not be copied: {cause}")
        return str(copy)

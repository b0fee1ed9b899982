"""Rasters that only QGIS can read (WMS, XYZ, ECW, MrSID), copied in windows as it shows them."""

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
_WINDOW_PX = 2048
MAX_GIGAPIXELS = 20


def needs_export(layer: QgsRasterLayer) -> bool:
    source = layer.source()
    on_disk = source.startswith(("http", "/vsicurl/")) or Path(source).is_file()
    readable = (
        layer.providerType() == "gdal" and on_disk and source.lower().endswith(_BACKEND_READS)
    )
    return not readable or layer.crs() != layer.dataProvider().crs()


class Export:
    """Made on the main thread, where the layer lives. `write` may run on any."""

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
            steps = layer.rasterUnitsPerPixelX(), layer.rasterUnitsPerPixelY()
        elif area and gsd_m:
            steps = self._steps(gsd_m)
        else:
            raise QgsProcessingException(
                f"{self._name} is a map service with no size of its own. Give an area of interest "
                "and a ground resolution, under the advanced parameters."
            )
        sides = self._extent.width() / steps[0], self._extent.height() / steps[1]
        self._size = [max(round(side), 1) for side in sides]
        if math.prod(self._size) > MAX_GIGAPIXELS * 1e9:
            raise QgsProcessingException(
                f"A copy of {self._name} would be over {MAX_GIGAPIXELS} gigapixels. Give a smaller "
                "area of interest."
            )
        self._pipe = QgsRasterPipe()
        self._pipe.set(layer.dataProvider().clone())
        self._pipe.set(layer.renderer().clone())

    def _steps(self, gsd_m: float) -> tuple[float, float]:
        """The layer's units in a pixel of so many true metres, across and down."""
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
        set_options = getattr(writer, "setCreationOptions", None) or writer.setCreateOptions  # 3.44
        set_options(["COMPRESS=DEFLATE", "TILED=YES", "BIGTIFF=IF_SAFER"])
        progress = QgsRasterBlockFeedback()
        direct = Qt.ConnectionType.DirectConnection
        feedback.canceled.connect(progress.cancel, direct)
        progress.progressChanged.connect(feedback.setProgress, direct)
        status = writer.writeRaster(
            self._pipe, *self._size, self._extent, self._crs, self._transforms, progress
        )
        # A tile that the server did not send would otherwise pass for ground with no data.
        if status != QgsRasterFileWriter.WriterError.NoError or progress.errors():
            shutil.rmtree(folder)
            cause = (
                "cancelled" if feedback.isCanceled() else "; ".join(progress.errors()[:3]) or status
            )
            raise QgsProcessingException(f"{self._name} could not be copied: {cause}")
        return str(copy)

"""Opening a raster with GDAL."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError
from rasterio.io import DatasetReader

from skyfauna.errors import ImageError
from skyfauna.files import gdal_path, is_url

warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


@contextmanager
def open_dataset(location: str) -> Iterator[DatasetReader]:
    remote = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if is_url(location) else {}
    with (
        rasterio.Env(GTIFF_REPORT_COMPD_CS=True, GDAL_VRT_ENABLE_PYTHON="NO", **remote),
        gdal_path(location) as name,
    ):
        try:
            dataset = rasterio.open(name)
        except RasterioIOError as error:
            cause = str(error).replace(f"'{name}' ", "").replace(f"{name}: ", "").rstrip(".")
            raise ImageError(location, f"it cannot be opened as a raster ({cause})") from error
        with dataset:
            yield dataset


def alpha_band(dataset: DatasetReader) -> int | None:
    """The alpha band's number, if any. GDAL applies it only for some band layouts and types."""
    kinds = enumerate(dataset.colorinterp, 1)
    return next((band for band, kind in kinds if kind == ColorInterp.alpha), None)


def declares_gaps(dataset: DatasetReader) -> bool:
    """Whether the file marks its missing pixels, with a nodata value, a mask or an alpha band."""
    masked = any(MaskFlags.all_valid not in flags for flags in dataset.mask_flag_enums)
    return masked or bool(alpha_band(dataset))

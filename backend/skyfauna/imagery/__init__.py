"""Rasters and photos, read as windows of 8-bit pixels that know where they are."""

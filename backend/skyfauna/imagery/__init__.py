"""Reading rasters and photos as georeferenced windows of 8-bit RGB pixels."""

"""Finding animals in imagery of any size, through one detector interface.

`Scanner.scan` is the place to start: it plans tiles, runs inference and merges the boxes.

Terms used in this package:
A tile is a window of an image, resampled for the model. Neighbouring tiles overlap.
A tile's core is the tile without its half of each overlap.
A seam is the line at which two tiles' cores meet.
Zoom is model pixels per source pixel.
GSD is the ground sample distance, in metres per pixel.
IoU is the intersection over union of two boxes.
"""

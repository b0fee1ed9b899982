"""Read and write labelled boxes and points, in the formats of common labelling tools."""

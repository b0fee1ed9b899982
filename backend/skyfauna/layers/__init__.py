"""The layers that pass between stages, and the files that hold them."""

"""Boxes that people drew, in the formats they keep them in."""

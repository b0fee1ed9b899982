"""Choosing which images to look at next."""

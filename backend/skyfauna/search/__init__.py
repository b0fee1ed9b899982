"""Adaptive search: choosing which images to process next, so as to find the animals early."""

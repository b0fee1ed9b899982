"""Scoring detections against true labels."""

"""Recognising an individual from its picture."""

"""Exports of a survey: its animals as a table or archive, or its boxes as a training data set."""

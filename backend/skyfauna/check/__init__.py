"""The sequential check: random windows, until the count is as precise as was asked."""

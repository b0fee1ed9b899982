"""A survey for others: its animals as a table, or its boxes as a data set."""

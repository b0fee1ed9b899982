"""The change per year in a series of counts, with its interval and its plot."""

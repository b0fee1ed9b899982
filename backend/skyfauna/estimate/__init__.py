"""From counts to a population estimate with an interval."""

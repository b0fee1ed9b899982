"""Turning the user's imagery or labels into a new survey."""

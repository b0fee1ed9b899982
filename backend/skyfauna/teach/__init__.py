"""Models from a user's labels: a quick `teach` from a few, and a full `train` from many."""

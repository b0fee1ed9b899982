"""Finding animals in imagery of any size, through one detector interface."""

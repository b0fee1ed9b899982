"""Training the paper's detector."""

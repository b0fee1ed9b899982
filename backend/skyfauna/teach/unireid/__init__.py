"""Training UniReID on pictures of known individuals."""

"""MM-Grounding-DINO, the network of OpenWildlife: its captions, weights and forward pass."""

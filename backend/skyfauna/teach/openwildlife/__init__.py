"""Training OpenWildlife's detector."""

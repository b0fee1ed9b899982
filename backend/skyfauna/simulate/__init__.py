"""Simulated imagery with known truth. Nothing else in Skyfauna knows that truth."""

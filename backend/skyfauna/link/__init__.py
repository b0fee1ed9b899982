"""From sightings in overlapping photos to individuals."""

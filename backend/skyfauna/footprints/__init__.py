"""From a camera's tags or a flight log to where each photo lies on the ground."""

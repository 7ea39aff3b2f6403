"""A monitor's history and all that waits, carried into a new monitor with other settings."""

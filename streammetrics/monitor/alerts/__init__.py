"""Alerts and the health of a feed."""

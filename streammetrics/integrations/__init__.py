"""Thin layers over other libraries. Import the one you need: each has an extra of the same name."""

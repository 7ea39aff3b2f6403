"""Labels and class scores."""

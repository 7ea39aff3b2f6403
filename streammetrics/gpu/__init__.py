"""Tensors on a GPU, reduced where they are. Importing this package imports neither torch nor Triton."""

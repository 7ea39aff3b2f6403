"""Tensors on a GPU, reduced where they are."""

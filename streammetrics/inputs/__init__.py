"""Anything array-like in, checked rows out. Every refusal of a batch's values is made here."""

"""Queries, with their grades, scores and ids."""

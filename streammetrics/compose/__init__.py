"""Accumulators made of accumulators."""

"""The protocol that every accumulator follows: a spec, its results, and one mutable shell."""

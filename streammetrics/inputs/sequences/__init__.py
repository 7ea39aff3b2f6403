"""Rows that hold many elements, and batches whose rows differ in length."""

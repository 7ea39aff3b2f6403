"""The columns that say which group, pane and bucket each row is of."""

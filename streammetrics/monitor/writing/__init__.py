"""From a log call to the rows that are stored."""

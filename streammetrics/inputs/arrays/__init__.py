"""Arrays of any library, as one kind of column."""

"""Which rows are rows of another table."""

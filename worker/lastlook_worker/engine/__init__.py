"""Arrays in, state and curves out. No database, no HTTP."""

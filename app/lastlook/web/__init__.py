"""Pages, API, event streams and request guards."""

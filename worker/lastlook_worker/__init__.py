"""The background worker, and the only package that imports torch."""

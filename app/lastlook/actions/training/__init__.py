"""Runs and searches: launching, watching and comparing them."""

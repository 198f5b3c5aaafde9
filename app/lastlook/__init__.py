"""Lastlook: launch and watch training runs on tables, and open the test set once."""

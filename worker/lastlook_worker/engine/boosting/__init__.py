"""The trainer of boosted trees."""

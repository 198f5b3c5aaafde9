"""Models that stay outside: Lastlook hands out rows, takes back predictions, and scores them itself."""

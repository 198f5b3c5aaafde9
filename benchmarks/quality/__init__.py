"""The one-click path against other tools, on the same development and test rows."""

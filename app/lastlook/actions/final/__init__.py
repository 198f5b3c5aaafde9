"""The plan, the unlock, and what is done with finished models."""

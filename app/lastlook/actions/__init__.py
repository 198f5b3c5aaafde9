"""What a user can do, written once. Pages and API both call these."""

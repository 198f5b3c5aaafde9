"""The kinds of job that a worker takes from the queue."""

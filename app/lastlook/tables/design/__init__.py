"""From a table to an experiment: roles, sets, features and findings."""

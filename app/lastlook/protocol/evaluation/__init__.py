"""What is read from predictions besides their scores: diagnostics, calibration, subgroups and set tables."""

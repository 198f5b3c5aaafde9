"""The trainer of multilayer perceptrons."""

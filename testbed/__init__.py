"""What tests and benchmarks share: real servers to drive, yardsticks and simulations."""

"""What the tests and the benchmarks share. It is not part of the distribution."""

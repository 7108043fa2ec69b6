"""Which candidates become the benchmark, and whether their text gives the answers away."""

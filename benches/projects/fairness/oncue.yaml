owner: bench

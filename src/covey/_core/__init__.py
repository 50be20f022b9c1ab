"""What every estimator stands on: input checks, threads, memory, randomness and progress."""

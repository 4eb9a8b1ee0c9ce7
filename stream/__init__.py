"""The numerical core: arrays in, results out. No file, socket, clock or global randomness."""

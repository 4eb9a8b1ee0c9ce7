"""Puts samples from any number of sources on one time grid, as blocks."""

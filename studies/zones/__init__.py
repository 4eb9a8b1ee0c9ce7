"""Zones by electrical distance to tie-lines, and the equivalent network that they make."""

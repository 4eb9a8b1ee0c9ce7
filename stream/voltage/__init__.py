"""Voltage deviation: the per-frame detector, and what turns its output into events."""

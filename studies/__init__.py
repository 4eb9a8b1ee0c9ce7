"""Batch work on archives and grid models."""

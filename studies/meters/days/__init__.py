"""Representative days: a few weighted days that stand for long series."""

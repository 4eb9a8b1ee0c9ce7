"""Groups of households with similar load profiles."""

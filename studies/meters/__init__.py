"""Smart-meter analytics: household clusters, representative days and power-factor forecasts."""

"""Wide-area alarms: frequency, islanding, oscillation and angle limits."""

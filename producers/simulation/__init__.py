"""Simulated PMU data around a pandapower power flow."""

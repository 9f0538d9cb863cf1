"""Simulated cohorts whose true risks are known."""

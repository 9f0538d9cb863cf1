"""Measures of how well predicted risks match censored outcomes."""

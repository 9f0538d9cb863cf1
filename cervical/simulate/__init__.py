"""A simulated screening programme, in which the truth is known."""

from cervical.simulate.programmes import SETTINGS
from cervical.simulate.registry import as_exams, simulate_screening

__all__ = ["SETTINGS", "as_exams", "simulate_screening"]

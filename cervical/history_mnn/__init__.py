"""A metaparametric network over a woman's screening history."""

from cervical.history_mnn.model import HistoryMNN

__all__ = ["HistoryMNN"]

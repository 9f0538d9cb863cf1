"""Metaparametric neural network survival models."""

__version__ = "0.1.0"
__all__: list[str] = []

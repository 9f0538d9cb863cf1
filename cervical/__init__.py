"""Cervical screening risk models. Used through the `mnnray` command; there is no public Python interface."""

__all__: list[str] = []

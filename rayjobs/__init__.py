"""The `mnnray` command and its Ray jobs. There is no public Python interface."""

__all__: list[str] = []

"""Whether a piece of work on a store is large enough for Ray."""

from rayjobs.ray.runtime import Runtime, on_cluster

_WORTH_RAY = 1 << 30  # bytes. One core gets through fewer in less time than Ray takes to start.


def runtime_for(size: int, runtime: Runtime) -> Runtime:
    """Where to copy or check that many bytes of a store."""
    return runtime if size >= _WORTH_RAY or on_cluster() else Runtime(ray=False)

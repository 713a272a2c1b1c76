"""PCI Express links."""

from llama_watchdog.model.subjects import Readings

GENERATIONS = {2.5: 1, 5.0: 2, 8.0: 3, 16.0: 4, 32.0: 5, 64.0: 6}  # by GT/s
_LANE_BYTES_PER_SECOND = {1: 250e6, 2: 500e6, 3: 985e6, 4: 1969e6, 5: 3938e6, 6: 7563e6}


def link_signals(
    generation: int | None, width: float | None, top_generation: int | None, top_width: float | None
) -> Readings:
    def rate(generation: int | None, width: float | None) -> float | None:
        lane = _LANE_BYTES_PER_SECOND.get(generation or 0)
        return lane * width if lane and width else None

    return {
        "gpu.link_generation": generation or None,
        "gpu.link_width": width or None,
        "gpu.link_rate": rate(generation, width),
        "gpu.link_rate_max": rate(top_generation, top_width),
    }

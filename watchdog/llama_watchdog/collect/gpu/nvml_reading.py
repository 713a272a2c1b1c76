"""What the NVML child process sends the daemon about one card, as JSON."""

from typing import TypedDict

from llama_watchdog.model.subjects import Values


class CardReading(TypedDict):
    key: int | str  # the index or PCI address by which the card was opened
    uuid: str | None
    address: str | None
    is_open: bool
    values: Values
    processes: dict[str, int | None] | None  # bytes of VRAM, by pid
    shares: dict[str, float] | None  # of the GPU's time, by pid
    xids: list[int]

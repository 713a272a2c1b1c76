"""A card's hwmon folder. Its numbering varies from card to card, and any file may be missing or refuse."""

from pathlib import Path

from llama_watchdog.collect.files import read_number, read_text


class Hwmon:
    def __init__(self, device: Path) -> None:
        self._folder = next(iter(sorted(device.glob("hwmon/hwmon*"))), device / "hwmon")

    def number(self, name: str, divisor: float = 1) -> float | None:
        return read_number(self._folder / name, divisor)

    def channels(self, kind: str) -> dict[str, str]:
        """The sensors of a kind by label, such as {"junction": "temp2"}. A sensor without a label goes by ""."""
        names = sorted(path.name.partition("_")[0] for path in self._folder.glob(f"{kind}[0-9]_input"))
        return {read_text(self._folder / f"{name}_label") or "": name for name in reversed(names)}

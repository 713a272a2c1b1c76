"""Which processes use an AMD or Intel GPU, from their fdinfo and from ROCm's KFD files."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from llama_watchdog.collect.files import Rates, list_folder, read_fields, read_links, read_number, read_text
from llama_watchdog.model.units import KIB, MIB

_SCAN_EVERY = 60.0  # opening every process's descriptors is costly
_UNITS = {"KiB": KIB, "MiB": MIB}
# Newer kernels print one figure under two names, so the first that is there counts.
_VRAM = ("drm-memory-vram", "drm-resident-vram", "drm-resident-vram0", "drm-resident-local0")
_SHARED = ("drm-memory-gtt", "drm-resident-gtt", "drm-resident-system0")
_BUSY = ("drm-engine-gfx", "drm-engine-compute", "drm-engine-render")


@dataclass
class Client:
    """One process on one card. Each total is absent where the driver gives none."""

    totals: Counter[str] = field(default_factory=Counter)
    utilization: float | None = None
    uses_rocm: bool = False


def _parse(text: str) -> dict[str, str]:
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in text.splitlines())}


def _amount(fields: dict[str, str], *keys: str) -> int | None:
    match = next((re.fullmatch(r"(\d+)\s*(\w*)", fields[key]) for key in keys if key in fields), None)
    return int(match[1]) * _UNITS.get(match[2], 1) if match else None


class Clients:
    def __init__(self, proc: Path = Path("/proc")) -> None:
        self._proc = proc
        self._others: dict[int, list[str]] = {}  # the descriptors of a card, by pid
        self._scanned_at = float("-inf")
        self._rates = Rates()

    def read(self, servers: frozenset[int], may_scan: bool, closed_nodes: set[str]) -> dict[str, dict[int, Client]]:
        """By PCI address and pid. `closed_nodes`, such as renderD128, are left alone: xe's fdinfo wakes its card."""
        if may_scan and time.monotonic() - self._scanned_at > _SCAN_EVERY:
            pids = (int(name) for name in list_folder(self._proc) if name.isdecimal())
            self._others = {pid: found for pid in pids if (found := self._card_descriptors(pid))}
            self._scanned_at, self._rates = time.monotonic(), Rates()
        cards: dict[str, dict[int, Client]] = {}
        for pid in servers | self._others.keys():
            links = read_links(self._proc / f"{pid}/fd", None if pid in servers else self._others[pid])
            descriptors = [fd for fd, link in links.items() if Path(link).name not in closed_nodes]
            for address, client in self._clients(pid, descriptors):
                cards.setdefault(address, {})[pid] = client
        return cards

    def _card_descriptors(self, pid: int) -> list[str]:
        return [fd for fd, link in read_links(self._proc / f"{pid}/fd").items() if "/dri/" in link]

    def _clients(self, pid: int, descriptors: list[str]) -> Iterator[tuple[str, Client]]:
        infos = (_parse(read_text(self._proc / str(pid) / "fdinfo" / fd) or "") for fd in descriptors)
        # Descriptors that were duplicated show the same client.
        unique = {(info["drm-pdev"], info.get("drm-client-id")): info for info in infos if "drm-pdev" in info}
        by_card: dict[str, Client] = {}
        for (address, _), info in unique.items():
            busy = [amount for key in _BUSY if (amount := _amount(info, key)) is not None]
            amounts = {
                "vram": _amount(info, *_VRAM),
                "shared": _amount(info, *_SHARED),
                "evicted": _amount(info, "amd-evicted-vram"),
                "busy": sum(busy) if busy else None,
            }
            totals = by_card.setdefault(address, Client()).totals
            totals.update({key: amount for key, amount in amounts.items() if amount is not None})
        for address, client in by_card.items():
            nanoseconds = self._rates.of(f"{pid} {address}", client.totals.get("busy"))
            client.utilization = None if nanoseconds is None else min(1.0, nanoseconds / 1e9)
            yield address, client


def add_rocm_clients(cards: dict[str, dict[int, Client]], sysfs_root: Path, amd_addresses: list[str]) -> None:
    """KFD's files are open to every user, unlike fdinfo."""
    kfd = sysfs_root / "class/kfd/kfd"
    files = list(kfd.glob("proc/*/vram_*"))
    nodes = kfd.glob("topology/nodes/*") if files else ()
    addresses = {read_text(node / "gpu_id"): _node_address(node) for node in nodes}
    for path in files:
        address = amd_addresses[0] if len(amd_addresses) == 1 else addresses.get(path.name.removeprefix("vram_"))
        if address and path.parent.name.isdecimal() and (vram := read_number(path)):
            client = cards.setdefault(address, {}).setdefault(int(path.parent.name), Client())
            client.totals["vram"], client.uses_rocm = max(client.totals["vram"], int(vram)), True


def _node_address(node: Path) -> str:
    properties = read_fields(node / "properties")
    domain, location = int(properties.get("domain", 0)), int(properties.get("location_id", 0))
    return f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"

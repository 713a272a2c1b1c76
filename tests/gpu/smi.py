"""What nvidia-smi says of each card, under our signals' names and in their units. It shares no code with the source."""

import re
import subprocess
import time
from dataclasses import dataclass
from xml.etree import ElementTree

MIB = 2**20
_PATIENCE = 30
_POWER = ("gpu_power_readings", "power_readings")  # the second before driver 535
_LINK = "pci/pci_gpu_link_info"
# Of one lane, by generation: transfers a second, and the share of its bits that are data.
_LANES = {1: (2.5e9, 0.8), 2: (5e9, 0.8), 3: (8e9, 128 / 130), 4: (16e9, 128 / 130), 5: (32e9, 128 / 130)}
_LANES |= {6: (64e9, 242 / 256)}
_PRIVATE = re.compile(r"<(\w*(?:uuid|guid|serial|pdi|process_name|hostname)\w*)>[^<]*", re.IGNORECASE)


class SmiError(Exception):
    """Its text is for the user."""


@dataclass(frozen=True)
class Card:
    address: str
    values: dict  # by signal; None is what it shows as N/A, Not Supported or the like
    processes: dict  # bytes of VRAM, by pid


@dataclass(frozen=True)
class Reading:
    began: float
    ended: float
    cards: dict  # by UUID
    xml: str


def read():
    """The XML has all cards and their processes at once, and no field's name to ask for that a driver might lack."""
    began = time.time()
    try:
        result = subprocess.run(["nvidia-smi", "-q", "-x"], capture_output=True, timeout=_PATIENCE)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SmiError(f"nvidia-smi cannot be run: {error}") from None
    xml = result.stdout.decode(errors="replace")
    try:
        cards = parse(xml)
    except ElementTree.ParseError:
        said = (xml + result.stderr.decode(errors="replace")).strip()[:300]
        raise SmiError(f"nvidia-smi ended with status {result.returncode}: {said}") from None
    if not cards:
        raise SmiError("nvidia-smi lists no card")
    return Reading(began, time.time(), cards, xml)


def parse(xml):
    root = ElementTree.fromstring(xml)
    versions = {
        "gpu.driver": _first_word(_text(root, "kmd_version", "driver_version")),
        "gpu.cuda_version": _first_word(_text(root, "cuda_umd_version", "cuda_version")),
    }
    cards = {}
    for index, gpu in enumerate(root.findall("gpu")):
        values = versions | _identity(gpu, index) | _thermal(gpu) | _clocks(gpu) | _reasons(gpu)
        values |= _power(gpu) | _memory(gpu) | _link(gpu)
        cards[gpu.findtext("uuid")] = Card(gpu.get("id"), values, _processes(gpu))
    return cards


def anonymous(xml):
    return _PRIVATE.sub(r"<\1>hidden", xml)


def _text(element, *paths):
    texts = ((element.findtext(path) or "").strip() for path in paths)
    return next((text for text in texts if text and text.strip("[]") not in ("N/A", "Not Supported")), None)


def _first_word(text):
    """From driver 610, a notice follows the version."""
    return text and text.split()[0]


def _number(element, unit, *paths, factor=1):
    """The unit must be the one that we expect, so a change of it shows as a difference."""
    matches = (re.fullmatch(rf"(-?[\d.]+) ?{unit}", _text(element, path) or "") for path in paths)
    return next((float(match[1]) * factor for match in matches if match), None)


def _identity(gpu, index):
    action = _text(gpu, "gpu_recovery_action") or ""
    needs_reset = re.search("Reset|Reboot|Drain", action) or _text(gpu, "gpu_reset_status/reset_required") == "Yes"
    licences = [each.text or "" for each in gpu.findall("*/license_status") if each.text != "N/A"]
    return {
        "gpu.vendor": "nvidia",
        "gpu.index": index,
        "gpu.name": _text(gpu, "product_name"),
        "gpu.asleep": False,  # nvidia-smi has just woken it
        "gpu.fault": "needs-reset" if needs_reset else "none",
        "gpu.licensed": any(each.startswith("Licensed") for each in licences) if licences else None,
    }


def _thermal(gpu):
    def degrees(*tags):
        return _number(gpu, "C", *(f"temperature/{tag}" for tag in tags))

    core, margin = degrees("gpu_temp"), degrees("gpu_temp_tlimit")
    limit = degrees("gpu_temp_max_gpu_threshold") or degrees("gpu_temp_slow_threshold")
    if core is not None and margin is not None:
        limit = core + margin
    elif core is not None and limit:
        margin = limit - core
    return {
        "gpu.temperature": core,
        "gpu.temperature_limit": limit or None,
        "gpu.temperature_margin": margin,
        "gpu.memory_temperature": degrees("memory_temp") or None,
        "gpu.fan": _number(gpu, "%", "fan_speed", factor=0.01),
    }


def _clocks(gpu):
    return {
        "gpu.clock": _number(gpu, "MHz", "clocks/graphics_clock", factor=1e6),
        "gpu.clock_max": _number(gpu, "MHz", "max_clocks/graphics_clock", factor=1e6),
        "gpu.memory_clock": _number(gpu, "MHz", "clocks/mem_clock", factor=1e6),
        "gpu.utilization": _number(gpu, "%", "utilization/gpu_util", factor=0.01),
    }


def _reasons(gpu):
    flags = [*gpu.findall("clocks_event_reasons/*"), *gpu.findall("clocks_throttle_reasons/*")]
    active = {flag.tag.partition("_reason_")[2] for flag in flags if flag.text == "Active"}
    is_hot = bool(active & {"sw_thermal_slowdown", "hw_thermal_slowdown"})
    values = {
        "gpu.throttled_by_heat": is_hot,
        "gpu.throttled_by_power": "sw_power_cap" in active,
        "gpu.power_brake": "hw_power_brake_slowdown" in active or ("hw_slowdown" in active and not is_hot),
    }
    return values if any(flag.text in ("Active", "Not Active") for flag in flags) else dict.fromkeys(values)


def _power(gpu):
    def watts(*tags):
        return _number(gpu, "W", *(f"{group}/{tag}" for group in _POWER for tag in tags))

    return {
        "gpu.power": watts("power_draw", "average_power_draw", "instant_power_draw"),
        "gpu.power_limit": watts("current_power_limit", "enforced_power_limit", "*/current_power_limit"),
        "gpu.power_limit_default": watts("default_power_limit", "*/default_power_limit"),
        "gpu.power_limit_min": watts("min_power_limit", "*/min_power_limit"),
    }


def _memory(gpu):
    sizes = {
        f"gpu.vram_{part}": _number(gpu, "MiB", f"fb_memory_usage/{part}", factor=MIB)
        for part in ("total", "used", "free")
    }
    mig = {"Enabled": True, "Disabled": False}.get(_text(gpu, "mig_mode/current_mig"))
    has_own = bool(sizes["gpu.vram_total"])
    # A refusal, such as "Insufficient Permissions", does not say that the card has no memory.
    is_unified = not has_own and not mig and _text(gpu, "fb_memory_usage/total") in (None, "0 MiB")
    return (sizes if has_own else dict.fromkeys(sizes)) | {
        "gpu.mig": mig,
        "gpu.unified_memory": is_unified if has_own or is_unified else None,
        "gpu.memory_clock_max": None if is_unified else _number(gpu, "MHz", "max_clocks/mem_clock", factor=1e6) or None,
    }


def _link(gpu):
    generation = _number(gpu, "", f"{_LINK}/pcie_gen/current_link_gen")
    top = _number(gpu, "", f"{_LINK}/pcie_gen/max_device_link_gen", f"{_LINK}/pcie_gen/max_link_gen")
    width = _number(gpu, "x", f"{_LINK}/link_widths/current_link_width")
    return {
        "gpu.link_generation": generation or None,
        "gpu.link_width": width or None,
        "gpu.link_rate": _link_rate(generation, width),
        "gpu.link_rate_max": _link_rate(top, _number(gpu, "x", f"{_LINK}/link_widths/max_link_width")),
        "gpu.link_received": _number(gpu, "KB/s", "pci/rx_util", factor=1024),
        "gpu.link_sent": _number(gpu, "KB/s", "pci/tx_util", factor=1024),
    }


def _link_rate(generation, width):
    if generation not in _LANES or not width:
        return None
    transfers, data = _LANES[generation]
    return transfers * data / 8 * width


def _processes(gpu):
    """A pid is listed once for each MIG instance that it uses."""
    processes = {}
    for process in gpu.findall("processes/process_info"):
        if (pid := _number(process, "", "pid")) is not None:
            memory = _number(process, "MiB", "used_memory", factor=MIB)
            processes[int(pid)] = None if memory is None else memory + (processes.get(int(pid)) or 0)
    return processes

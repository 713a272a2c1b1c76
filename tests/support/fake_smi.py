"""A stand-in for `nvidia-smi -q -x`, which prints the files of fake_nvml.c in nvidia-smi's units and tags.

A file smi_KEY replaces KEY for it alone, which is how a test makes it differ from the library.
"""

import os
import sys
from pathlib import Path

ROOT, MIB = Path(os.environ["FAKE_NVML"]), 2**20
REASONS = {"gpu_idle": 0x1, "sw_power_cap": 0x4, "hw_slowdown": 0x8, "sw_thermal_slowdown": 0x20}
REASONS |= {"hw_thermal_slowdown": 0x40, "hw_power_brake_slowdown": 0x80}


def text(folder, key):
    content = next((path.read_text() for path in (folder / f"smi_{key}", folder / key) if path.exists()), "error 3")
    return {"error 3": "N/A", "error 4": "Insufficient Permissions"}.get(content, content)


def figure(folder, key, form, divisor=1):
    content = text(folder, key)
    return form.format(int(content) / divisor) if content.lstrip("-").isdigit() else content


def tags(content):
    """A list repeats its tag."""
    if not isinstance(content, dict):
        return str(content)
    pairs = ((tag, each) for tag, value in content.items() for each in (value if isinstance(value, list) else [value]))
    return "\n" + "".join(f"<{tag}>{tags(each)}</{tag.split()[0]}>\n" for tag, each in pairs)


def memory(card):
    total, used, reserved = (text(card, f"memory_{part}") for part in ("total", "used", "reserved"))
    if not total.isdigit():
        return dict.fromkeys(("total", "reserved", "used", "free"), total)
    sizes = {"total": int(total), "reserved": int(reserved) if reserved.isdigit() else 0, "used": int(used)}
    sizes["free"] = sizes["total"] - sizes["reserved"] - sizes["used"]
    return {part: f"{-(-size // MIB)} MiB" for part, size in sizes.items()}


def reasons(card, is_old):
    name, mask = "clocks_throttle_reason" if is_old else "clocks_event_reason", text(card, "reasons")

    def state(bit):
        return mask if not mask.isdigit() else "Active" if int(mask) & bit else "Not Active"

    return {f"{name}s": {f"{name}_{reason}": state(bit) for reason, bit in REASONS.items()}}


def power(card, is_old):
    keys = {"power_draw" if is_old else "average_power_draw": "power"}
    keys |= {"enforced_power_limit" if is_old else "current_power_limit": "power_limit"}
    keys |= {"default_power_limit": "power_limit_default", "min_power_limit": "power_limit_min"}
    watts = {tag: figure(card, key, "{:.2f} W", 1000) for tag, key in keys.items()}
    return {"power_readings" if is_old else "gpu_power_readings": watts}


def temperatures(card):
    keys = {"gpu_temp": "temperature", "gpu_temp_tlimit": "margin", "memory_temp": "field_82"}
    keys |= {"gpu_temp_slow_threshold": "threshold_1", "gpu_temp_max_gpu_threshold": "threshold_3"}
    return {tag: figure(card, key, "{:.0f} C") for tag, key in keys.items()}


def pci(card):
    generations = {"max_link_gen": text(card, "max_link_generation"), "current_link_gen": text(card, "link_generation")}
    widths = {"max_link_width": "max_link_width", "current_link_width": "link_width"}
    return {
        "pci_gpu_link_info": {
            "pcie_gen": generations,
            "link_widths": {tag: figure(card, key, "{:.0f}x") for tag, key in widths.items()},
        },
        "tx_util": figure(card, "traffic_0", "{:.0f} KB/s"),
        "rx_util": figure(card, "traffic_1", "{:.0f} KB/s"),
    }


def clocks(card, key):
    return {tag: figure(card, f"{key}_{kind}", "{:.0f} MHz") for tag, kind in (("graphics_clock", 0), ("mem_clock", 2))}


def processes(card):
    for kind, key in (("G", "graphics_processes"), ("C", "processes")):
        for pid, size in (line.split() for line in text(card, key).splitlines() if line[0].isdigit()):
            used = "N/A" if size == "-1" else f"{int(size) // MIB} MiB"
            yield {"pid": pid, "type": kind, "process_name": "/home/owner/program", "used_memory": used}


def gpu(card, is_old):
    return {
        "product_name": text(card, "name"),
        "mig_mode": {"current_mig": {"0": "Disabled", "1": "Enabled"}.get(text(card, "mig"), "N/A")},
        "uuid": text(card, "uuid"),
        "gpu_recovery_action": {"0": "None", "1": "Reset"}.get(text(card, "field_230"), "N/A"),
        "pci": pci(card),
        "fan_speed": figure(card, "fan", "{:.0f} %"),
        **reasons(card, is_old),
        "fb_memory_usage": memory(card),
        "utilization": {"gpu_util": figure(card, "utilization", "{:.0f} %")},
        "temperature": temperatures(card),
        **power(card, is_old),
        "clocks": clocks(card, "clock"),
        "max_clocks": clocks(card, "max_clock"),
        "processes": {"process_info": list(processes(card))},
    }


def main():
    if sys.argv[1:] != ["-q", "-x"]:
        sys.exit("The stand-in only answers -q -x. Anything else might change a setting.")
    if not (count := int(text(ROOT, "count"))):
        print("No devices were found")
        sys.exit(6)
    driver, cuda = text(ROOT, "driver"), int(text(ROOT, "cuda"))
    log = {"driver_version": driver, "cuda_version": f"{cuda // 1000}.{cuda // 10 % 100}", "attached_gpus": count}
    for index in range(count):
        log[f'gpu id="00000000:{index + 1:02X}:00.0"'] = gpu(ROOT / str(index), is_old=driver < "535")
    print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">', end="")
    print(tags({"nvidia_smi_log": log}))


if __name__ == "__main__":
    main()

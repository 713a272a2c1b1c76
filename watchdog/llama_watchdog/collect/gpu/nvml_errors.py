"""NVML's error codes, for the daemon too, which does not import pynvml."""

NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
FUNCTION_NOT_FOUND = 13
VERSION_MISMATCH = 18
GPU_NOT_FOUND = 28

FAULTS = {15: "lost", 16: "needs-reset"}  # as values of gpu.fault

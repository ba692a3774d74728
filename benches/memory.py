"""The peak resident memory of this process. It needs Linux and glibc."""

import ctypes
import platform
import re
from pathlib import Path

IS_SUPPORTED = platform.libc_ver()[0] == "glibc"


def read_peak_bytes() -> int:
    """Return the largest resident size since the start, or since `reset_peak`."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def reset_peak() -> int:
    """Reset the peak to the current resident size, and return it in bytes."""
    # Otherwise an allocation could reuse free pages that are still resident, and not be counted.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return read_peak_bytes()

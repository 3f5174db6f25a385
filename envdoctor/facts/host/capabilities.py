"""Root in a container lacks most of root's powers, so a fix asks which ones it has."""

from envdoctor.base.files import text_or_empty

# Bit numbers, from capabilities(7) and linux/capability.h.
MOUNT, RAISE_LIMITS = 21, 24


def has_capability(bit: int) -> bool:
    mask = text_or_empty("/proc/self/status").partition("CapEff:")[2].split()[:1]
    return bool(mask and int(mask[0], 16) >> bit & 1)

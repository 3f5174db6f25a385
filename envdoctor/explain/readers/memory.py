"""Works out from an out-of-memory message's numbers where the memory went."""

import re
from collections.abc import Mapping

from envdoctor.base.units import GIB, size
from envdoctor.explain.message import Message
from envdoctor.explain.readers.interpretation import Interpretation

_POWERS = {"b": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5, "e": 6}
_SIZE = r"(?<![\d.])(\d{1,20}\.?\d{0,6})(bytes|[kmgtpe]i?b)"
# PyTorch's wording since 2.1, its older one, and Paddle's; all folded.
_WANTED = re.compile(rf"allocate:?{_SIZE}")
_TOTAL = re.compile(rf"totalcapaci?tyof{_SIZE}|{_SIZE}totalcapacity")
_FREE = re.compile(rf"{_SIZE}(?:is)?free|availablememoryisonly{_SIZE}")
_ALLOCATED = re.compile(rf"{_SIZE}(?:isallocatedbypytorch|alreadyallocated)")
_RESERVED = re.compile(rf"{_SIZE}reservedintotal")
_CACHED = re.compile(rf"{_SIZE}(?:isreservedbypytorchbutunallocated|cached)")
_THIS_PROCESS = re.compile(rf"thisprocesshas{_SIZE}")
_CUDA_CONTEXT = 1.5 * GIB  # The most that a process commonly holds outside PyTorch's allocator.
_BEYOND_ANY_MACHINE = 4096 * GIB
_ROOM_FOR_CUDNN = 2 * GIB


def read_gpu_memory(message: Message, _: Mapping[str, str]) -> Interpretation:
    text = message.searchable.folded
    wanted, total, free, allocated = (
        _amount(form, text) for form in (_WANTED, _TOTAL, _FREE, _ALLOCATED)
    )
    if wanted is None or total is None or free is None:
        return Interpretation()
    summary = f"It asked for {size(wanted)}, with {size(free)} of {size(total)} free."
    if wanted > total:
        return Interpretation("gpu-allocation-exceeds-card", details=(summary,))
    if allocated is None:
        return Interpretation(details=(summary,))
    reserved = _amount(_RESERVED, text) or allocated + (_amount(_CACHED, text) or 0)
    own = _amount(_THIS_PROCESS, text)
    others = total - free - (own or reserved)
    if others > max(total / 4, 0 if own else _CUDA_CONTEXT):
        held = f"This process holds {size(own or reserved)}; others hold about {size(others)}."
        return Interpretation("gpu-held-by-others", details=(summary, held))
    unused = reserved - allocated
    if unused > max(wanted, total / 8):
        pieces = f"PyTorch has reserved {size(unused)} more than its tensors use."
        return Interpretation("gpu-memory-fragmented", details=(summary, pieces))
    return Interpretation(details=(summary, f"This process's own tensors take {size(allocated)}."))


def read_host_memory(message: Message, _: Mapping[str, str]) -> Interpretation:
    wanted = _amount(_WANTED, message.searchable.folded)
    if wanted is None:
        return Interpretation()
    absurd = "absurd-allocation" if wanted > _BEYOND_ANY_MACHINE else None
    return Interpretation(absurd, details=(f"It asked for {size(wanted)} at once.",))


def _amount(form: re.Pattern[str], text: str) -> float | None:
    found = form.search(text)
    if found is None:
        return None
    number, unit = filter(None, found.groups())
    return float(number) * float(1024 ** _POWERS[unit[0]])


def read_free_memory(message: Message, _: Mapping[str, str]) -> Interpretation | None:
    """Rejects a lack of memory where XLA goes on to say that plenty is free."""
    free = re.search(rb"Memory usage: (\d{1,15}) bytes free", b"".join(message.following()))
    return None if free and int(free[1]) > _ROOM_FOR_CUDNN else Interpretation()

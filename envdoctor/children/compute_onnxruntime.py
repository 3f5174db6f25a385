"""ONNX Runtime's operations, for compute_framework.py: forward only, on one-node models."""

import os
from typing import Any

import numpy
import onnxruntime

CUDA = "CUDAExecutionProvider"


def gpus() -> Any:
    if CUDA not in onnxruntime.get_available_providers():
        return []
    if hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()
    return [(CUDA, {"device_id": i}) for i in range(int(os.environ["ENVDOCTOR_GPUS"]))]


def field(number: int, value: "int | bytes") -> bytes:
    """One protobuf field, so that the onnx package is not needed."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def model(operator: bytes, inputs: "list[bytes]", attribute: bytes) -> bytes:
    """The field numbers are those of onnx.proto."""

    def declared(name: bytes) -> bytes:
        return field(1, name) + field(2, field(1, field(1, 1)))  # a float tensor of any shape

    node = b"".join(field(1, name) for name in inputs) + field(2, b"y") + field(4, operator)
    graph = field(1, node + attribute) + field(2, b"test") + field(12, declared(b"y"))
    graph += b"".join(field(11, declared(name)) for name in inputs)
    return field(1, 7) + field(7, graph) + field(8, field(2, 12))


def forward(operator: bytes, device: Any, *inputs: Any, attribute: bytes = b"") -> Any:
    feed = {"x{}".format(i): numpy.array(values, "float32") for i, values in enumerate(inputs)}
    encoded = model(operator, [name.encode() for name in feed], attribute)
    session = onnxruntime.InferenceSession(encoded, providers=[device or "CPUExecutionProvider"])
    if device and CUDA not in session.get_providers():
        raise RuntimeError("the CUDA provider did not load, and the session fell back to the CPU")
    yield session.run(None, feed)[0].ravel().tolist()


def matmul(device: Any, data: Any) -> Any:
    return forward(b"MatMul", device, data(8, 16), data(16, 4))


def convolution(device: Any, data: Any) -> Any:
    return forward(b"Conv", device, data(2, 3, 8, 8), data(4, 3, 3, 3))


def lstm(device: Any, data: Any) -> Any:
    hidden_size = field(5, field(1, b"hidden_size") + field(3, 8) + field(20, 2))
    inputs = data(5, 2, 4), data(1, 32, 4), data(1, 32, 8)
    return forward(b"LSTM", device, *inputs, attribute=hidden_size)

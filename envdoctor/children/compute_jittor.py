"""Jittor's operations, for compute_framework.py. It compiles itself into the scratch folder."""

import os
from typing import Any

# Each of these parts would be downloaded.
os.environ.update(use_mkl="0", use_cutt="0", use_cutlass="0", use_nccl="0", use_mpi="0")
os.environ.pop("JITTOR_HOME", None)
os.environ["FIX_TORCH_ERROR"] = "0"
if os.environ["ENVDOCTOR_DEVICES"] == "cpu":
    os.environ["nvcc_path"] = ""  # noqa: SIM112

from jittor_utils import install_cuda

install_cuda.install_cuda = lambda: None  # the parent names the nvcc that Jittor would find

import jittor as jt


def gpus() -> Any:
    """Returns the first GPU alone, since a Jittor process uses no other."""
    return ["cuda"] if jt.has_cuda and jt.get_device_count() else []


def passes(function: Any, device: Any, *inputs: Any) -> Any:
    jt.flags.use_cuda = 1 if device else 0
    tensors = [jt.float32(values) for values in inputs]
    output = function(*tensors)
    yield output.numpy().ravel().tolist()
    gradients = jt.grad((output * output).sum(), tensors)
    yield [value for gradient in gradients for value in gradient.numpy().ravel()]


def matmul(device: Any, data: Any) -> Any:
    yield from passes(jt.matmul, device, data(8, 16), data(16, 4))


def convolution(device: Any, data: Any) -> Any:
    yield from passes(jt.nn.conv2d, device, data(2, 3, 8, 8), data(4, 3, 3, 3))


def recurrent(kind: Any, device: Any, data: Any) -> Any:
    jt.flags.use_cuda = 1 if device else 0
    layer = kind(4, 8)
    for weights in layer.parameters():
        weights.assign(jt.float32(data(*weights.shape)))
    yield from passes(lambda x: layer(x)[0], device, data(3, 2, 4))


def gru(device: Any, data: Any) -> Any:
    return recurrent(jt.nn.GRU, device, data)


def lstm(device: Any, data: Any) -> Any:
    return recurrent(jt.nn.LSTM, device, data)

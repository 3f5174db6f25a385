"""PaddlePaddle's operations, for compute_framework.py. They need the API of 2.0."""

import os
from typing import Any

os.environ.update(FLAGS_allocator_strategy="auto_growth")

import numpy
import paddle


def gpus() -> Any:
    if not hasattr(paddle, "set_device") or not paddle.is_compiled_with_cuda():
        return []
    core = (getattr(paddle, "base", None) or paddle.fluid).core
    return ["gpu:{}".format(index) for index in range(core.get_cuda_device_count())]


def passes(function: Any, device: Any, *inputs: Any) -> Any:
    paddle.set_device(device or "cpu")
    tensors = [paddle.to_tensor(values, "float32", stop_gradient=False) for values in inputs]
    output = function(*tensors)
    yield output.numpy().ravel().tolist()
    (output * output).sum().backward()
    yield [value for tensor in tensors for value in numpy.array(tensor.grad).ravel()]


def recurrent(kind: Any, device: Any, data: Any) -> Any:
    paddle.set_device(device or "cpu")
    layer = kind(4, 8)
    for weights in layer.state_dict().values():
        weights.set_value(numpy.array(data(*weights.shape), "float32"))
    yield from passes(lambda x: layer(x)[0], device, data(2, 5, 4))


if hasattr(paddle, "set_device"):

    def matmul(device: Any, data: Any) -> Any:
        yield from passes(paddle.matmul, device, data(8, 16), data(16, 4))

    def convolution(device: Any, data: Any) -> Any:
        yield from passes(paddle.nn.functional.conv2d, device, data(2, 3, 8, 8), data(4, 3, 3, 3))

    def gru(device: Any, data: Any) -> Any:
        return recurrent(paddle.nn.GRU, device, data)

    def lstm(device: Any, data: Any) -> Any:
        return recurrent(paddle.nn.LSTM, device, data)

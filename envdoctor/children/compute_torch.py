"""PyTorch's operations, for compute_framework.py."""

from typing import Any

import torch


def gpus() -> Any:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return ["cuda:{}".format(index) for index in range(count)]


def passes(function: Any, device: Any, *inputs: Any) -> Any:
    tensors = [
        torch.tensor(values, device=device or "cpu", requires_grad=True) for values in inputs
    ]
    output = function(*tensors)
    yield output.reshape(-1).tolist()
    (output * output).sum().backward()
    yield [value for tensor in tensors for value in tensor.grad.reshape(-1).tolist()]


def matmul(device: Any, data: Any) -> Any:
    yield from passes(torch.matmul, device, data(8, 16), data(16, 4))


def convolution(device: Any, data: Any) -> Any:
    yield from passes(torch.nn.functional.conv2d, device, data(2, 3, 8, 8), data(4, 3, 3, 3))


def recurrent(kind: Any, device: Any, data: Any) -> Any:
    torch.manual_seed(0)
    layer = kind(4, 8).to(device or "cpu")
    yield from passes(lambda x: layer(x)[0], device, data(5, 2, 4))


def gru(device: Any, data: Any) -> Any:
    return recurrent(torch.nn.GRU, device, data)


def lstm(device: Any, data: Any) -> Any:
    return recurrent(torch.nn.LSTM, device, data)

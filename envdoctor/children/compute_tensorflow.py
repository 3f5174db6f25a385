"""TensorFlow's operations, for compute_framework.py. 1.x runs them eagerly too."""

import os
from typing import Any

os.environ.update(TF_FORCE_GPU_ALLOW_GROWTH="true", KERAS_BACKEND="tensorflow")

import numpy
import tensorflow as tf

if not tf.executing_eagerly():
    tf.enable_eager_execution()


def gpus() -> Any:
    from tensorflow.python.client import device_lib

    return [
        device.name for device in device_lib.list_local_devices() if device.device_type == "GPU"
    ]


def passes(function: Any, device: Any, *inputs: Any) -> Any:
    with tf.device(device or "/cpu:0"):
        tensors = [tf.constant(values) for values in inputs]
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            output = function(*tensors)
            loss = tf.reduce_sum(output * output)
        yield output.numpy().ravel().tolist()
        gradients = map(tf.convert_to_tensor, tape.gradient(loss, tensors))
        yield [value for gradient in gradients for value in gradient.numpy().ravel()]


def matmul(device: Any, data: Any) -> Any:
    yield from passes(tf.matmul, device, data(8, 16), data(16, 4))


def convolution(device: Any, data: Any) -> Any:
    def convolve(images: Any, filters: Any) -> Any:
        return tf.nn.conv2d(images, filters, strides=[1, 1, 1, 1], padding="VALID")

    yield from passes(convolve, device, data(2, 8, 8, 3), data(3, 3, 3, 4))


def recurrent(kind: str, device: Any, data: Any) -> Any:
    with tf.device(device or "/cpu:0"):
        layer = getattr(tf.keras.layers, kind)(8, return_sequences=True)
        layer.build((2, 5, 4))
        layer.set_weights([numpy.array(data(*weights.shape)) for weights in layer.get_weights()])
    yield from passes(layer, device, data(2, 5, 4))


def gru(device: Any, data: Any) -> Any:
    return recurrent("GRU", device, data)


def lstm(device: Any, data: Any) -> Any:
    return recurrent("LSTM", device, data)

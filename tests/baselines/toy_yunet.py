"""An ONNX network with YuNet's inputs and outputs, for which a face is a red cell of 32 pixels."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

OUTPUTS = {"cls": 1, "obj": 1, "bbox": 4, "kps": 10}  # and their channels
STRIDES = (8, 16, 32)


def save(path, input_shape):
    """As in YuNet, each head is a depthwise convolution, reshaped by the input's batch size."""
    nodes, constants = [], []

    def node(kind, *inputs, name=None, **attributes):
        name = name or f"node_{len(nodes)}"
        nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(values, dtype=np.float32):
        constants.append(numpy_helper.from_array(np.array(values, dtype), f"c{len(constants)}"))
        return constants[-1].name

    identity = np.zeros((3, 1, 3, 3))
    identity[:, :, 1, 1] = 1
    for stride in STRIDES:
        means = node("AveragePool", "input", kernel_shape=[stride] * 2, strides=[stride] * 2)
        means = node("Conv", means, constant(identity), kernel_shape=[3, 3], pads=[1] * 4, group=3)
        for output, channels in OUTPUTS.items():
            weights, biases = np.zeros((channels, 3, 1, 1)), np.zeros(channels)
            if output in ("cls", "obj") and stride == 32:
                weights[0, 2] = 1 / 255  # OpenCV feeds it BGR
            if output == "bbox":
                biases[:2] = 0.5  # the cell's centre; the logarithms of the sides stay 0
            head = node("Conv", means, constant(weights), constant(biases), kernel_shape=[1, 1])
            batch = node("Gather", node("Shape", head), constant([0], np.int64))
            shape = node("Concat", batch, constant([-1, channels], np.int64), axis=0)
            cells = node("Transpose", head, perm=[0, 2, 3, 1])
            node("Reshape", cells, shape, name=f"{output}_{stride}")

    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, input_shape)
    outputs = [
        helper.make_tensor_value_info(f"{output}_{stride}", TensorProto.FLOAT, [1, "cells", size])
        for output, size in OUTPUTS.items()
        for stride in STRIDES
    ]
    graph = helper.make_graph(nodes, "toy", [image], outputs, constants)
    opset = helper.make_opsetid("", 11)
    onnx.save(helper.make_model(graph, ir_version=6, opset_imports=[opset]), path)
    return path

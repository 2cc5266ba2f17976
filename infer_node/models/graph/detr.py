"""facebook/detr-resnet-50 as an OpenVINO graph, built from its safetensors with no other framework."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import openvino as ov
import openvino.opset13 as ops
from numpy.typing import NDArray
from safetensors import safe_open

DEFAULT_SIZE = (448, 256)
_WIDTH, _HEADS, _LAYERS, _EPSILON = 256, 8, 6, 1e-5
_RESNET_BLOCKS = (3, 4, 6, 3)
_PAUSE_SECONDS = 0.001  # copying weights holds the GIL, which the node's loop needs while a model loads


def build(folder: Path, width: int, height: int) -> ov.Model:
    with safe_open(folder / "model.safetensors", "np") as file:
        return _build(_Layers(file.get_tensor), width, height)


def _build(net: "_Layers", width: int, height: int) -> ov.Model:
    image = ops.parameter([1, 3, height, width], np.float32, name="pixel_values")
    features = net.backbone(image, "model.backbone.conv_encoder.model")
    positions = _positions(*list(features.shape)[2:])
    tokens = ops.transpose(ops.reshape(features, [0, 0, -1], True), [0, 2, 1])
    memory = net.linear(tokens, "model.input_projection")
    for layer in (f"model.encoder.layers.{index}" for index in range(_LAYERS)):
        memory = net.attend(memory, positions, memory, positions, f"{layer}.self_attn")
        memory = net.feed_forward(memory, layer)

    queries = net.weights("model.query_position_embeddings.weight")[None]
    batch = ops.gather(ops.shape_of(image), [0], 0)
    state = ops.broadcast(np.float32(0), ops.concat([batch, ops.constant(np.array(queries.shape[1:]))], 0))
    for layer in (f"model.decoder.layers.{index}" for index in range(_LAYERS)):
        state = net.attend(state, queries, state, queries, f"{layer}.self_attn")
        state = net.attend(state, queries, memory, positions, f"{layer}.encoder_attn")
        state = net.feed_forward(state, layer)
    box = state = net.norm(state, "model.decoder.layernorm")
    for index, activation in enumerate((ops.relu, ops.relu, ops.sigmoid)):
        box = activation(net.linear(box, f"bbox_predictor.layers.{index}"))

    model = ov.Model([net.linear(state, "class_labels_classifier"), box], [image], "detr-resnet-50")
    for port, name in zip(model.outputs, ("logits", "pred_boxes"), strict=True):
        port.set_names({name})
    return model


class _Layers:
    def __init__(self, read: Callable[[str], NDArray[np.float32]]) -> None:
        self._read = read

    def weights(self, name: str) -> NDArray[np.float32]:
        time.sleep(_PAUSE_SECONDS)
        return self._read(name)

    def backbone(self, x: ov.Node, name: str) -> ov.Node:
        x = ops.relu(self.conv(x, f"{name}.conv1", f"{name}.bn1", stride=2))
        x = ops.max_pool(x, [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0)
        for stage, blocks in enumerate(_RESNET_BLOCKS, 1):
            for index in range(blocks):
                block, stride = f"{name}.layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
                y = ops.relu(self.conv(x, f"{block}.conv1", f"{block}.bn1"))
                y = ops.relu(self.conv(y, f"{block}.conv2", f"{block}.bn2", stride))
                if index == 0:
                    x = self.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
                x = ops.relu(ops.add(x, self.conv(y, f"{block}.conv3", f"{block}.bn3")))
        return x

    def conv(self, x: ov.Node, name: str, norm: str, stride: int = 1) -> ov.Node:
        """A convolution with its frozen batch norm folded in."""
        gain = self.weights(f"{norm}.weight") / np.sqrt(self.weights(f"{norm}.running_var") + _EPSILON)
        bias = self.weights(f"{norm}.bias") - self.weights(f"{norm}.running_mean") * gain
        kernel = self.weights(f"{name}.weight") * gain[:, None, None, None]
        pads = [kernel.shape[-1] // 2] * 2
        return ops.add(ops.convolution(x, kernel, [stride] * 2, pads, pads, [1, 1]), bias[None, :, None, None])

    def linear(self, x: ov.Node, name: str) -> ov.Node:
        weight, bias = self.weights(f"{name}.weight"), self.weights(f"{name}.bias")
        return ops.add(ops.matmul(x, weight.reshape(len(bias), -1), False, True), bias)

    def norm(self, x: ov.Node, name: str) -> ov.Node:
        x = ops.mvn(x, np.array([-1]), True, _EPSILON, "inside_sqrt")
        return ops.add(ops.multiply(x, self.weights(f"{name}.weight")), self.weights(f"{name}.bias"))

    def attend(
        self, x: ov.Node, x_positions: NDArray[np.float32], y: ov.Node, y_positions: NDArray[np.float32], name: str
    ) -> ov.Node:
        q, k, v = (
            ops.transpose(ops.reshape(self.linear(node, f"{name}.{part}_proj"), [0, 0, _HEADS, -1], True), [0, 2, 1, 3])
            for part, node in (("q", ops.add(x, x_positions)), ("k", ops.add(y, y_positions)), ("v", y))
        )
        heads = ops.transpose(ops.scaled_dot_product_attention(q, k, v), [0, 2, 1, 3])
        mixed = self.linear(ops.reshape(heads, [0, 0, _WIDTH], True), f"{name}.out_proj")
        return self.norm(ops.add(x, mixed), f"{name}_layer_norm")

    def feed_forward(self, x: ov.Node, name: str) -> ov.Node:
        y = self.linear(ops.relu(self.linear(x, f"{name}.fc1")), f"{name}.fc2")
        return self.norm(ops.add(x, y), f"{name}.final_layer_norm")


def _positions(rows: int, columns: int) -> NDArray[np.float32]:
    """The sine embedding of each cell of the feature map: half for its row, half for its column."""
    half = _WIDTH // 2
    cells = (np.indices((rows, columns)).reshape(2, -1).T + 1) / (rows, columns) * 2 * np.pi
    angles = cells[..., None] / 10000 ** (np.arange(half) // 2 * 2 / half)
    waves = np.where(np.arange(half) % 2, np.cos(angles), np.sin(angles))
    return waves.reshape(1, -1, _WIDTH).astype(np.float32)

"""The compiled model, and OpenVINO requests on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import openvino as ov

from common.errors import UsageError
from infer_node.memory.interface import Buffer, Importer
from infer_node.models.graph.edits import f16_to_f32
from infer_node.models.network import Network, Outputs
from infer_node.models.preprocessing import for_nv12
from infer_node.openvino_errors import summarise
from infer_node.settings import MAX_REQUESTS
from infer_node.stage.plan import Plan


@dataclass(frozen=True, eq=False)
class _Variant:
    """The model, for batches of `size`. A shorter one is padded to that.

    One that `takes_lists` reads each frame where it lies. Otherwise they are copied into the request's own tensor.
    """

    size: int
    compiled: ov.CompiledModel
    takes_lists: bool

    def bind(self, request: ov.InferRequest, buffers: Sequence[Buffer]) -> None:
        padding = [buffers[-1]] * (self.size - len(buffers))
        for plane in (0, 1):
            tensors = [buffer.tensors[plane] for buffer in (*buffers, *padding)]
            if len(tensors) == 1:
                request.set_input_tensor(plane, tensors[0])
            elif self.takes_lists:
                request.set_input_tensors(plane, tensors)
            else:
                np.concatenate([tensor.data for tensor in tensors], out=request.get_input_tensor(plane).data)


class Engine:
    """Short batches get smaller copies of the model.

    All have static shapes, which accelerators need. On the CPU a dynamic batch size takes up to twice as long.
    """

    def __init__(self, network: Network, importer: Importer, plan: Plan) -> None:
        self._network, self.importer, self.plan = network, importer, plan
        full = plan.batch_size
        self.batch_sizes = [full] if network.fixed_batch else sorted({1, max(1, full // 4), full})
        self._variants = [self._variant(size) for size in self.batch_sizes]
        self.from_cache = any(_from_cache(variant.compiled) for variant in self._variants)
        self._streams = _streams(self._variants[-1].compiled, plan.device)
        self.requests = plan.requests or min(MAX_REQUESTS, plan.requests_per_stream * self._streams)

    def new_request(self) -> "OpenVinoRequest":
        return OpenVinoRequest(self._variants, self.importer.placeholder)

    def run(self, buffers: Sequence[Buffer]) -> Outputs:
        """One batch, outside the request pool. A model that compiles may still fail to run."""
        request = OpenVinoRequest(self._variants, None)
        try:
            request.start(buffers)
            return [output.copy() for output in request.wait()]
        except RuntimeError as error:
            failure = summarise(error)
        finally:
            request.forget()  # before the buffers are freed
        raise UsageError(f"{self._network.name} does not run on {self.plan.device}: {failure}")

    @property
    def route(self) -> str:
        """How it runs, in words."""
        batch = f"batch {self.plan.batch_size}"
        precision, origin = " in f32" if self.plan.f32 else "", "from the cache" if self.from_cache else "compiled anew"
        return f"on {self.plan.device}{precision} with {self.importer.memory.kind} frames, {batch}, {origin}"

    def __str__(self) -> str:
        cached = " (compiled model from the cache)" if self.from_cache else ""
        shape = f"batch {self.plan.batch_size}, {self.requests} requests, {self._streams} streams"
        return f"{self._network.name} on {self.plan.device}{cached}, {shape}"

    def _variant(self, size: int) -> _Variant:
        """A GPU gets no list of host tensors: its plugin merges them into one, and frees that while it is read."""
        takes_lists = self.plan.device == "CPU" or self.importer.memory.tensor_memory_type is not None
        return _Variant(size, self._compile(size), takes_lists)

    def _compile(self, batch: int) -> ov.CompiledModel:
        try:
            model = for_nv12(self._network, ov.Dimension(batch), self.importer.memory.tensor_memory_type)
            if self.plan.lacks_f16:
                f16_to_f32(model)
            compiled = self.importer.memory.compile(model, self.plan.properties)
        except RuntimeError as error:
            what = f"{self._network.name} for {self.plan.device} at batch {batch}"
            raise UsageError(f"cannot compile {what}: {summarise(error)}") from None
        for port in compiled.inputs:  # a model from the cache has lost these, and batching needs them
            port.get_node().set_layout(ov.Layout("NHWC"))
        return compiled


class OpenVinoRequest:
    def __init__(self, variants: list[_Variant], placeholder: Buffer | None) -> None:
        self._variants, self._placeholder = variants, placeholder
        self._requests: dict[_Variant, ov.InferRequest] = {}
        if placeholder:  # now, because on a CPU making one waits for any inference of the model that is running
            self._requests = {variant: variant.compiled.create_infer_request() for variant in variants}
        self._running = variants[-1]

    def start(self, buffers: Sequence[Buffer]) -> None:
        self._running = variant = next(variant for variant in self._variants if variant.size >= len(buffers))
        if variant not in self._requests:
            self._requests[variant] = variant.compiled.create_infer_request()
        variant.bind(self._requests[variant], buffers)
        self._requests[variant].start_async()

    def wait(self) -> Outputs:
        request = self._requests[self._running]
        try:
            request.wait()
        except RuntimeError:
            del self._requests[self._running]  # the retry gets a fresh one
            raise
        return [tensor.data for tensor in request.output_tensors]

    def forget(self) -> None:
        if self._placeholder is None:
            self._requests.clear()
            return
        for variant, request in self._requests.items():
            variant.bind(request, [self._placeholder] * variant.size)


def _streams(compiled: ov.CompiledModel, device: str) -> int:
    """How many requests run at once. Virtual devices say only how many they would like."""
    name = "NUM_STREAMS" if device.startswith(("CPU", "GPU")) else "OPTIMAL_NUMBER_OF_INFER_REQUESTS"
    return max(1, int(compiled.get_property(name)))


def _from_cache(compiled: ov.CompiledModel) -> bool:
    try:
        return bool(compiled.get_property("LOADED_FROM_CACHE"))
    except RuntimeError:  # not every device says
        return False

"""The peer: Roboflow's InferencePipeline (`streamvision`), with the same SSD model in an AsyncInferQueue.

It runs in an environment of its own, and prints a line for each frame, as `framebus run --format jsonl` does.
Usage: peer.py SETTINGS_AS_JSON SOURCE…
"""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import json
import sys
from typing import Any

import cv2
import numpy as np
import openvino as ov
from openvino.preprocess import PrePostProcessor
from streamvision.stream.pipeline import BufferConsumptionStrategy, BufferFillingStrategy, InferencePipeline


class Pipeline(InferencePipeline):  # type: ignore[misc]
    @classmethod
    def _frame_drop_on_video_file_rate_limiting_enabled(cls) -> bool:
        """Limits the rate at the source, where a frame that is left out is never converted to BGR."""
        return True


def _tune_for_cameras(count: int) -> dict[str, Any]:
    """By default it drops frames that it has time for, and spends CPU time on threads that a camera does not need."""
    os.environ["OPENCV_FFMPEG_THREADS"] = "1"
    cv2.setNumThreads(1)
    return {
        "source_buffer_filling_strategy": BufferFillingStrategy.DROP_OLDEST,
        "source_buffer_consumption_strategy": BufferConsumptionStrategy.LAZY,
        "batch_collection_timeout": 0.02 if count > 1 else None,
    }


def main(
    sources: list[str],
    model: str,
    device: str,
    batch: int,
    streams: int,
    buffer: int,
    cache: str,
    fps: float | None = None,
) -> None:
    core = ov.Core()
    graph = core.read_model(model)
    _, _, height, width = graph.input().shape
    graph.reshape([batch, 3, height, width])
    steps = PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    properties = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams), "ALLOW_AUTO_BATCHING": False}
    core.set_property({"CACHE_DIR": cache})
    if device == "CPU":
        core.set_property("CPU", {"ENABLE_CPU_PINNING": False})
    queue = ov.AsyncInferQueue(core.compile_model(steps.build(), device, properties), 2 * streams)
    pictures, waiting = np.empty((batch, height, width, 3), np.uint8), list[dict[str, Any]]()

    def on_result(request: ov.InferRequest, results: list[dict[str, Any]]) -> None:
        rows = request.get_output_tensor().data.reshape(-1, 7)
        for image, label, score, *box in rows[
            np.logical_and.accumulate(rows[:, 0] >= 0) & (rows[:, 2] >= 0.5)
        ].tolist():
            result = results[int(image)]
            box = [round(side * size, 2) for side, size in zip(box, result["size"] * 2, strict=True)]
            result["objects"].append({"box": box, "score": round(score, 5), "class_id": int(label)})
        os.write(1, "".join(json.dumps(result) + "\n" for result in results).encode())

    def on_frames(frames: list[Any]) -> list[None]:
        for frame in frames:
            cv2.resize(frame.image, (width, height), pictures[len(waiting)])
            size = frame.image.shape[1::-1]
            waiting.append({"channel": str(frame.source_id), "frame": frame.frame_id - 1, "size": size, "objects": []})
            if len(waiting) == batch:
                queue.start_async([pictures], waiting.copy())
                waiting.clear()
        return [None] * len(frames)

    queue.set_callback(on_result)
    live = _tune_for_cameras(len(sources)) if fps else {}
    pipeline = Pipeline.init_with_custom_logic(sources, on_frames, max_fps=fps, decoding_buffer_size=buffer, **live)
    pipeline.start()
    pipeline.join()


if __name__ == "__main__":
    main(sys.argv[2:], **json.loads(sys.argv[1]))

"""The ceiling, an upper bound on throughput: decoding, scaling and inference in parallel, with no bus between them.

With no channels it is the bare model. It runs until it is stopped, and prints a line for each frame.
Usage: python -m benchmarks.ceiling SETTINGS_AS_JSON
"""

import json
import multiprocessing
import os
import sys
import threading
from itertools import islice
from multiprocessing.synchronize import Semaphore

import av
import numpy as np
import openvino as ov
from av.video.reformatter import VideoReformatter

from common.process.lifeline import die_with_parent
from decoder_node.picture.fitting import interpolation
from infer_node.models.classifiers.loading import load_classifier
from infer_node.models.loading import load_detector
from infer_node.models.preprocessing import for_nv12
from infer_node.settings import ClassifierSettings

_DECODE_AHEAD = 16  # how many frames each channel may decode ahead of the model
_SAMPLE_STEP = 15


def main(clip: str, channels: int, model: str, device: str, batch: int, streams: int, secondary: bool = False) -> None:
    """No pixel leaves a decoder. Semaphores only keep the counts of decoded and inferred frames in step."""
    core = ov.Core()
    settings = ClassifierSettings(model=model)
    network = load_classifier(core, settings, batch) if secondary else load_detector(core, settings)
    width, height = network.canvas.width, network.canvas.height
    properties = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams), "ALLOW_AUTO_BATCHING": False}
    core.set_property({"CACHE_DIR": os.path.dirname(clip)})
    if device == "CPU":
        core.set_property("CPU", {"ENABLE_CPU_PINNING": False})
    compiled = core.compile_model(for_nv12(network, ov.Dimension(batch), None), device, properties)
    with av.open(clip) as container:  # real frames, since NMS takes longer on some pictures than on others
        frames = islice(container.decode(video=0), 0, _SAMPLE_STEP * (batch - 1) + 1, _SAMPLE_STEP)
        planes = np.stack([frame.reformat(width, height, "nv12").to_ndarray() for frame in frames])
    y, uv = planes[:, :height, :, None], planes[:, height:].reshape(batch, height // 2, width // 2, 2)

    spawn = multiprocessing.get_context("spawn")
    room, decoded = spawn.Semaphore(max(2 * batch, _DECODE_AHEAD * channels)), spawn.Semaphore(0)
    decoders = [spawn.Process(target=_decode, args=(clip, width, height, room, decoded)) for _ in range(channels)]
    lines = b'{"channel": "0"}\n' * batch

    def infer() -> None:
        request = compiled.create_infer_request()
        request.infer([y.copy(), uv.copy()])
        while True:
            for _ in range(batch if channels else 0):
                decoded.acquire()
                room.release()
            request.start_async()
            request.wait()
            os.write(1, lines)

    for decoder in decoders:
        decoder.start()
    for _ in range(2 * streams):
        threading.Thread(target=infer, daemon=True).start()
    threading.Event().wait()


def _decode(clip: str, width: int, height: int, room: Semaphore, decoded: Semaphore) -> None:
    die_with_parent()
    reformatter = VideoReformatter()
    while True:
        with av.open(clip) as container:
            codec = container.streams.video[0].codec_context
            codec.thread_count = 1
            for packet in container.demux(video=0):
                for frame in codec.decode(packet):
                    reformatter.reformat(
                        frame, width, height, "nv12", interpolation=interpolation(frame, width, height), threads=1
                    )
                    room.acquire()
                    decoded.release()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))

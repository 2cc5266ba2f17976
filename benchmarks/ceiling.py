"""The most that these cores can do: decode, scale and the model side by side, with no bus between them."""

import multiprocessing
import threading
import time
from multiprocessing.synchronize import Semaphore
from pathlib import Path
from typing import cast

import av
import numpy as np
import openvino as ov
from av.video.codeccontext import VideoCodecContext
from av.video.reformatter import VideoReformatter

from decoder_node.fitting import interpolation
from infer_node.models.loading import load_detector
from infer_node.models.preprocessing import for_nv12
from infer_node.settings import NodeSettings

_HEAD_START = 16  # frames a channel that decoding may run ahead of the model


def measure(
    clip: Path, channels: int, model: str, device: str, batch: int, streams: int, seconds: float, on_nvdec: int = 0
) -> float:
    """Frames a second. No pixel leaves a decoder: a semaphore only keeps the two sides' counts level."""
    core = ov.Core()
    detector = load_detector(core, NodeSettings(model=model))
    width, height = detector.canvas.width, detector.canvas.height
    properties = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(streams), "ALLOW_AUTO_BATCHING": False}
    core.set_property({"CACHE_DIR": str(clip.parent)})
    if device == "CPU":
        core.set_property("CPU", {"ENABLE_CPU_PINNING": False})
    compiled = core.compile_model(for_nv12(detector, ov.Dimension(batch), None), device, properties)
    with av.open(clip) as container:  # a real frame, since NMS takes longer on some pictures than on others
        planes = next(container.decode(video=0)).reformat(width, height, "nv12").to_ndarray()
    y, uv = planes[:height].reshape(1, height, width, 1), planes[height:].reshape(1, height // 2, width // 2, 2)

    spawn = multiprocessing.get_context("spawn")
    room, decoded = spawn.Semaphore(max(2 * batch, _HEAD_START * channels)), spawn.Semaphore(0)
    decoders = [
        spawn.Process(target=_decode, args=(clip, width, height, index < on_nvdec, room, decoded))
        for index in range(channels)
    ]
    stop, finished = threading.Event(), list[float]()

    def infer() -> None:
        request = compiled.create_infer_request()
        request.infer([np.repeat(y, batch, 0), np.repeat(uv, batch, 0)])
        while not stop.is_set():
            for _ in range(batch):
                decoded.acquire()
                room.release()
            request.start_async()
            request.wait()
            finished.append(time.monotonic())

    workers = [threading.Thread(target=infer) for _ in range(2 * streams)]
    try:
        for decoder in decoders:
            decoder.start()
        for worker in workers:
            worker.start()
        while not finished:
            time.sleep(0.1)
        time.sleep(on_nvdec / 2)  # each starts CUDA
        start = time.monotonic() + 2
        time.sleep(2 + seconds)
        stop.set()
        for worker in workers:
            worker.join()
    finally:
        stop.set()
        for decoder in decoders:
            decoder.kill()
    return batch * sum(start <= moment < start + seconds for moment in finished) / seconds


def _decode(clip: Path, width: int, height: int, on_nvdec: bool, room: Semaphore, decoded: Semaphore) -> None:
    reformatter = VideoReformatter()
    while True:
        with av.open(clip) as container:
            codec = container.streams.video[0].codec_context
            codec.thread_count = 1
            if on_nvdec:
                codec, extradata = cast(VideoCodecContext, av.CodecContext.create("h264_cuvid", "r")), codec.extradata
                codec.extradata, codec.options = extradata, {"resize": f"{width}x{height}"}
            for packet in container.demux(video=0):
                for frame in codec.decode(packet):
                    reformatter.reformat(
                        frame, width, height, "nv12", interpolation=interpolation(frame, width, height), threads=1
                    )
                    room.acquire()
                    decoded.release()

"""What users can set on the node."""

import os
from dataclasses import MISSING, dataclass
from pathlib import Path
from typing import Literal

from common.errors import UsageError
from common.geometry import MAX_SIDE
from common.options import option, pick
from common.polygons import Polygon

MAX_REQUESTS = 256


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    model: str = option(MISSING, "IR .xml, .onnx, a folder, or a catalogue name.", "-m", metavar="MODEL")
    family: str | None = option(None, "How to read its outputs. Default: recognised.", metavar="NAME")
    labels: str | None = option(None, "Class names: text with one a line, JSON or YAML.", metavar="FILE")
    input_size: str | None = option(None, "The size to run it at. Default: its own.", metavar="WxH")
    colour_order: Literal["bgr", "rgb"] | None = option(None, "Default: the model's.", "--color-order")
    mean: str | None = option(None, "Taken from pixels of 0 to 255. Default: the model's.", metavar="N[,N,N]")
    scale: str | None = option(None, "What they are then divided by. Default: the model's.", metavar="N[,N,N]")
    fit: Literal["stretch", "letterbox"] | None = option(None, "How a frame fills the input. Default: the model's.")
    nms_iou: float | None = option(None, "Most overlap within a class. Default: the family's.", limits=(0, 1))
    cache_dir: str | None = option(None, "Downloaded and compiled models. Default: ~/.cache/framebus.", metavar="DIR")
    model_mirror: str | None = option(None, "Download catalogue models from this address.", metavar="URL")

    @property
    def cache(self) -> Path:
        default = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "framebus")
        return Path(self.cache_dir or default)


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(ModelSettings):
    """A secondary model. Only an entry of `secondary` in `site.yaml` sets these."""

    kind: Literal["classes", "attributes", "embedding", "text"] | None = option(
        None, "What its output is. Default: recognised."
    )
    name: str | None = option(None, "The name of its one attribute. Default: its output's.", metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class SecondarySettings(ClassifierSettings):
    """An entry of `secondary`: a model, and which objects it looks at."""

    classes: tuple[str, ...] = option((), "The detector's labels or class numbers. Default: all.", metavar="NAME,…")
    min_size: int = option(0, "Leave out objects with a side of fewer pixels.", limits=(0, MAX_SIDE))
    max_objects: int = option(300, "Look at only this many of a frame, best first.", limits=(1, 1000))
    every: float | None = option(
        None, "Seconds for which a still object keeps its answer. Default: 1, or 0 for a file.", limits=(0, 86_400)
    )

    @classmethod
    def parse(cls, text: str) -> "SecondarySettings":
        """The short form, MODEL[:CLASS,…]. A file's name may have a colon too."""
        model, colon, classes = (text, "", "") if os.path.exists(text) or ":" not in text else text.rpartition(":")
        if not model.strip() or (colon and not classes.strip(", ")):
            raise UsageError("write a secondary model as MODEL, or as MODEL:CLASS with commas between classes")
        return cls(model=model.strip(), classes=(classes,) if colon else ())

    @property
    def classifier(self) -> ClassifierSettings:
        return pick(ClassifierSettings, vars(self))


@dataclass(frozen=True, kw_only=True)
class ChainSettings:
    secondary: tuple[str | SecondarySettings, ...] = option(
        (), "A model for the crop of each object of these classes. Repeatable.", metavar="MODEL[:CLASS,…]"
    )


@dataclass(frozen=True, kw_only=True)
class FilterSettings:
    threshold: float = option(0.5, "Lowest score published.", limits=(0, 1))
    classes: tuple[str, ...] = option((), "Publish only these labels or class numbers.", metavar="NAME,…")
    max_objects: int = option(300, "Most objects published for a frame.", limits=(1, 10_000))
    ignore: tuple[Polygon, ...] = ()  # only a camera of a site has them


@dataclass(frozen=True, kw_only=True)
class NodeSettings(ChainSettings, FilterSettings, ModelSettings):
    device: str = option("CPU", "Any OpenVINO device string: GPU, NPU, AUTO, BATCH:GPU…", metavar="DEVICE")
    mode: Literal["throughput", "latency"] = option("throughput", "Preset for batch size, streams and requests.")
    batch_size: int | None = option(
        None, "Frames in a request. Default: what suits the device.", "-bs", "-bz", limits=(1, 256)
    )
    requests: int | None = option(
        None, "Size of the request pool. Default: twice the streams.", "-nr", limits=(1, MAX_REQUESTS)
    )
    streams: int | None = option(None, "OpenVINO streams. Default: what suits the mode.", "-ns", limits=(1, 256))
    threads: int | None = option(None, "OpenVINO's CPU threads. Default: all cores.", limits=(1, 1024))
    batch_wait_ms: float | None = option(
        None, "Longest wait for a batch to fill. Default: 20, or 0 for latency.", limits=(0, 10_000)
    )
    precision: Literal["auto", "f32"] = option("auto", "auto lets the device use 16-bit floats; f32 is slower.")
    frames: Literal["auto", "dmabuf", "memfd"] = option("auto", "The memory that frames travel in.")
    render_node: str | None = option(None, "The Intel GPU to use. Default: that of --device.", metavar="PATH")
    request_timeout: float = option(60.0, "Seconds after which a hung inference ends the node.", limits=(1, 3600))
    bus: str | None = option(None, "The bus directory. Default: a private one.", metavar="DIR")
    publish: str | None = option(None, "Where to publish: tcp://HOST:PORT or ipc://PATH.", metavar="ENDPOINT")
    wait_for_subscriber: bool = option(False, "Take no frame until someone has subscribed to detections.")
    previews: bool = option(False, "Publish small pictures, while someone subscribes to them.")
    secret_key: str | None = option(None, "Encrypt what is published, with this .key_secret file.", metavar="FILE")
    allowed_keys: str | None = option(None, "The folder of the .key files of those who may listen.", metavar="DIR")
    http: str | None = option(
        None, "Serve /metrics, /healthz and /readyz. A bare port is on loopback.", metavar="[ADDRESS:]PORT"
    )
    private_endpoint: str | None = None  # where the view of `run --view` subscribes
    in_cluster: bool = False  # then it runs only its share of the cameras

    def check(self) -> None:
        if self.wait_for_subscriber and not self.publish:
            raise UsageError("--wait-for-subscriber needs --publish")

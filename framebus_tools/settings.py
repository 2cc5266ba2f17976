"""What users can set on the commands themselves."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass
from functools import cached_property
from typing import Any, Literal

from common.bus.protocol import MAX_CHANNELS
from common.errors import UsageError
from common.options import flag_of, option
from common.text import read_secret
from framebus.cluster.address import NatsLogin, split_endpoints

VIEW_PORT = "8555"
_TOKEN_HELP = "What a browser must show. Default: made up, or none on loopback."


@dataclass(frozen=True, kw_only=True)
class SiteSettings:
    config: str | None = option(
        None, "A site.yaml, with options and cameras. Edits are picked up.", "-c", metavar="FILE"
    )
    shard: str | None = option(None, "Take only share I of N of its cameras. I counts from 0.", metavar="I/N")


@dataclass(frozen=True, kw_only=True, repr=False)
class NatsSettings:
    nats_user: str | None = option(None, "The user name at NATS.", metavar="NAME")
    nats_password: str | None = option(None, "Its password. Safer in FRAMEBUS_NATS_PASSWORD.", metavar="TEXT")
    nats_password_file: str | None = option(None, "A file that holds the password.", metavar="FILE")
    nats_token: str | None = option(None, "A token in their place. Safer in FRAMEBUS_NATS_TOKEN.", metavar="TEXT")
    nats_creds: str | None = option(None, "Or a .creds file, with a user's JWT and seed.", metavar="FILE")
    nats_ca: str | None = option(None, "Require TLS, with a certificate that this CA has signed.", metavar="FILE")
    nats_cert: str | None = option(None, "Our own certificate, if NATS asks for one.", metavar="FILE")
    nats_key: str | None = option(None, "Its key.", metavar="FILE")

    @cached_property
    def login(self) -> NatsLogin:
        password = read_secret(self.nats_password_file, self.nats_password)
        files = {"creds": self.nats_creds, "ca": self.nats_ca, "cert": self.nats_cert, "key": self.nats_key}
        return NatsLogin(user=self.nats_user, password=password, token=self.nats_token, **files)


@dataclass(frozen=True, kw_only=True, repr=False)
class ClusterSettings(NatsSettings):
    cluster: str | None = option(None, "Share the site's cameras with the hosts there.", metavar="nats://HOST[,…]")
    capacity: int | None = option(None, "The most cameras for this host, and its weight.", limits=(1, MAX_CHANNELS))
    host_name: str | None = option(None, "What `status` calls this host. Default: the machine's name.", metavar="NAME")

    def check(self, options: Mapping[str, Any]) -> None:
        """`options` has the command's other ones."""
        if not self.cluster:
            return
        if not options["config"]:
            raise UsageError("--cluster shares the cameras of a site.yaml, so it needs -c")
        for name in ("shard", "input", "input_list", "output_dir", "wait_for_subscriber"):
            if options.get(name):
                raise UsageError(f"--cluster cannot go with {flag_of(name)}")


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    input: tuple[str, ...] = option(
        (), "A file, folder, address, V4L2 device, or - for stdin. Repeat it, or use commas.", "-i", metavar="SRC"
    )
    input_list: str | None = option(None, "A file that lists sources, one a line.", metavar="FILE")
    jobs: int | None = option(
        None, "Files decoded at once. Default: twice the cores, at least 8.", limits=(1, MAX_CHANNELS)
    )
    format: Literal["text", "jsonl", "none"] | None = option(
        None, "What to print. Default: text; none with --output-dir."
    )
    output_dir: str | None = option(None, "Write a JSON Lines file for each input, and a manifest.", metavar="DIR")
    resume: bool = option(False, "Skip the inputs that --output-dir already has.")
    track: bool = option(False, "Also follow objects, and count them in the site's zones and over its lines.")
    view: bool = option(False, "Also serve the page of `framebus view`. It turns --previews on.")
    view_http: str = option(VIEW_PORT, "Where to serve it. A bare port is on loopback.", metavar="[ADDRESS:]PORT")
    token: str | None = option(None, _TOKEN_HELP, metavar="TEXT")

    def check(self) -> None:
        if self.resume and not self.output_dir:
            raise UsageError("--resume needs --output-dir")


@dataclass(frozen=True, kw_only=True)
class CheckSettings:
    connect: bool = option(False, "Also open each camera, and print its codec, size, rate and key-frame interval.")


@dataclass(frozen=True, kw_only=True)
class DecodeSettings:
    input: str | None = option(
        None, "The source. Default: a configured camera that has no decoder.", "-i", metavar="SRC"
    )
    channel: str | None = option(None, "Its name in topics: 1 to 64 of A-Z a-z 0-9 _ . -", metavar="NAME")
    bus: str | None = option(None, "The node's bus directory. Default: the same as the node's.", metavar="DIR")
    health_file: str | None = option(None, "Touch this file every second, for a health check.", metavar="FILE")
    count: int = option(1, "Run this many decoders, for configured cameras.", limits=(1, MAX_CHANNELS))

    def check(self) -> None:
        if self.count > 1 and (self.input, self.channel) != (None, None):
            raise UsageError("--count starts decoders for configured cameras, so it cannot go with -i or --channel")
        if (self.input is None) != (self.channel is None):
            raise UsageError("give both -i and --channel, or neither to take a configured camera")


@dataclass(frozen=True, kw_only=True, repr=False)
class ListenSettings(NatsSettings):
    from_: tuple[str, ...] = option(
        (), "A node, or nats://HOST. Repeatable. Default: this host's node.", metavar="ENDPOINT"
    )
    channel: tuple[str, ...] = option((), "Only this channel. Repeatable.", metavar="NAME")
    secret_key: str | None = option(None, "Our .key_secret file, for a node that encrypts.", metavar="FILE")
    server_key: str | None = option(None, "That node's .key file.", metavar="FILE")

    @property
    def endpoints(self) -> list[str]:
        return _split(self.from_)

    @property
    def cluster(self) -> str:
        """Its address, if it is among the endpoints."""
        return split_endpoints(self.endpoints)[0]

    @property
    def channels(self) -> list[str]:
        return _split(self.channel)


def _split(values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


@dataclass(frozen=True, kw_only=True)
class TailSettings:
    format: Literal["jsonl", "text"] = option("jsonl", "What to print.")


@dataclass(frozen=True, kw_only=True)
class StatusSettings:
    once: bool = option(False, "Print one table and exit, as happens anyway without a terminal.")
    cluster: str | None = option(None, "List this cluster's hosts and cameras.", metavar="nats://HOST[,…]")


@dataclass(frozen=True, kw_only=True)
class TuneSettings:
    input: tuple[str, ...] = option((), "Footage to measure on. Default: a test pattern.", "-i", metavar="SRC")
    latency_ms: float = option(200.0, "The budget for a request's 95th percentile, at full load.", limits=(0.1, 60_000))
    seconds: float = option(2.0, "How long to measure each setting.", limits=(0.1, 600))
    batch_sizes: str | None = option(None, "Those to try. Default: what suits the device.", metavar="N,…")
    stream_counts: str | None = option(None, "Likewise.", metavar="N,…")


@dataclass(frozen=True, kw_only=True)
class QuantizeSettings:
    input: tuple[str, ...] = option((), "Your footage: files, folders or cameras.", "-i", metavar="SRC")
    output: str = option(MISSING, "The IR .xml to write.", "-o", metavar="FILE")
    samples: int = option(400, "Frames to take. A quarter of them are kept for the check.", limits=(8, 10_000))
    threshold: float = option(0.5, "Lowest score of the boxes that are compared.", limits=(0, 1))


@dataclass(frozen=True, kw_only=True)
class PublishSettings:
    publish: str = option(MISSING, "Where to publish: tcp://HOST:PORT or ipc://PATH.", metavar="ENDPOINT")
    secret_key: str | None = option(None, "Our .key_secret file.", metavar="FILE")
    allowed_keys: str | None = option(None, "Encrypt, for those whose .key files are in this folder.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class ViewSettings:
    http: str = option(VIEW_PORT, "Where to serve the page. A bare port is on loopback.", metavar="[ADDRESS:]PORT")
    token: str | None = option(None, _TOKEN_HELP, metavar="TEXT")
    config: str | None = option(None, "A site.yaml, whose zones and lines are shown.", "-c", metavar="FILE")
    state: str | None = option(None, "A tracker's --state or nats://HOST, for the history.", metavar="DIR")
    snapshots: str | None = option(None, "That tracker's --snapshots. Default: the site's.", metavar="DIR")
    shard: str | None = option(None, "Expect only this share of the site's cameras.", metavar="I/N")


@dataclass(frozen=True, kw_only=True)
class TrackerSettings:
    """A camera may have its own."""

    track_threshold: float = option(0.5, "Lowest score of an object that starts a track.", limits=(0, 1))


@dataclass(frozen=True, kw_only=True)
class HistorySettings:
    state: str | None = option(None, "Keep the events and totals here, for `framebus report`.", metavar="DIR")
    keep_days: float | None = option(None, "Delete events this long after they were stored.", limits=(1e-6, 1e6))
    snapshots: str | None = option(None, "Leave a picture of each event here. Needs --previews.", metavar="DIR")
    snapshots_mb: float = option(1000.0, "Beyond this many megabytes, the oldest of them go.", limits=(0.1, 1e9))


@dataclass(frozen=True, kw_only=True)
class TrackSettings(TrackerSettings, HistorySettings):
    config: str | None = option(
        None, "The site.yaml with the zones and lines. Edits are picked up.", "-c", metavar="FILE"
    )
    camera: str | None = option(None, "Count stored results as this camera's, by its rules.", metavar="NAME")
    output_dir: str | None = option(
        None, "Write the tracked frames and events of stored results here.", "-o", metavar="DIR"
    )


@dataclass(frozen=True, kw_only=True)
class ReportSettings:
    by: Literal["hour", "day"] | None = option(None, "Count each hour or each day. Default: the totals.")
    since: str | None = option(None, "From this time: 2026-03-29, 2026-03-29T08:00, today or yesterday.", metavar="T")
    until: str | None = option(None, "Up to this time, which is left out. A date means its start.", metavar="T")
    timezone: str | None = option(None, "Such as Europe/Berlin or UTC. Default: this machine's.", metavar="ZONE")
    attribute: str | None = option(None, "Count each label of this attribute apart, such as color.", metavar="NAME")
    format: Literal["table", "csv", "json"] = option("table", "What to print.")
    chart: str | None = option(None, "Also draw the counts over time.", metavar="FILE.svg")


@dataclass(frozen=True, kw_only=True, repr=False)
class BridgeSettings:
    broker: str = option("mqtt://127.0.0.1", "mqtt://HOST[:PORT], or mqtts:// for TLS.", metavar="URL")
    mqtt_user: str | None = option(None, "The user name at the broker.", metavar="NAME")
    mqtt_password: str | None = option(None, "Its password. Safer in FRAMEBUS_MQTT_PASSWORD.", metavar="TEXT")
    mqtt_password_file: str | None = option(None, "A file that holds the password.", metavar="FILE")
    ca_file: str | None = option(None, "Who signed the broker's certificate. Default: the system's.", metavar="FILE")
    prefix: str = option("framebus", "What every MQTT topic starts with.", metavar="TOPIC")
    no_detections: bool = option(False, "Send only states, events and counts.")
    config: str | None = option(
        None, "The site.yaml, to notice cameras that are removed from it.", "-c", metavar="FILE"
    )
    home_assistant: bool = option(False, "Announce each camera to Home Assistant, as a device.")
    discovery_prefix: str = option("homeassistant", "Home Assistant's discovery prefix.", metavar="TOPIC")
    snapshots: str | None = option(None, "The tracker's --snapshots, to show in Home Assistant.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class RecordSettings:
    output_dir: str = option(MISSING, "Where to write the JSON Lines files.", "-o", metavar="DIR")
    rotate_mb: float = option(100.0, "Start a new file after this many megabytes.", limits=(0.001, 1e6))
    keep: int | None = option(None, "Keep only this many files. Default: all.", limits=(1, 10**9))
    keep_mb: float | None = option(None, "Keep only this many megabytes. Default: all.", limits=(0.001, 1e9))
    keep_days: float | None = option(None, "Keep only the files of this many days. Default: all.", limits=(1e-6, 1e6))
    previews: bool = option(False, "Record the pictures too.")


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    format: Literal["csv", "mot", "coco", "video"] = option(MISSING, "What to write.")
    output: str = option(MISSING, "A file, - for stdout, or a folder for several sequences.", "-o", metavar="PATH")
    channel: tuple[str, ...] = option((), "Only this channel. Repeatable.", metavar="NAME")
    empty_frames: bool = option(False, "csv: also write a row for each frame that has no object.")
    annotations: str | None = option(None, "coco: take the ids from this ground truth.", metavar="FILE")
    dataset: bool = option(False, "coco: write a whole data set, with its images and categories.")
    config: str | None = option(None, "mot, video: the site.yaml with the zones and lines.", "-c", metavar="FILE")
    camera: str | None = option(None, "mot, video: take this camera's rules, whatever the channel.", metavar="NAME")
    input: str | None = option(None, "video: the source or its folder, if it has moved.", "-i", metavar="SRC")
    font: str | None = option(None, "video: a TrueType or OpenType font for the text.", metavar="FILE")

    def check(self) -> None:
        if not self.output:
            raise UsageError("-o is empty")
        if self.annotations and self.dataset:
            raise UsageError("--dataset makes ids of its own, so it cannot go with --annotations")


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    speed: float = option(1.0, "Times the original pace.", limits=(0.001, 10_000))
    loop: bool = option(False, "Repeat for ever.")
    wait_for_subscriber: bool = option(False, "Start only when someone has subscribed to detections.")
    patience: float = option(120.0, "Seconds to wait for a subscriber that takes nothing.", limits=(0.1, 1e6))

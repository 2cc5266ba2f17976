"""One source of a run, and how far it has come."""

import hashlib
import os
from dataclasses import dataclass, field, replace
from functools import cached_property

from common.errors import FramebusError
from common.process.backoff import Backoff
from decoder_node.errors import IsRecording
from decoder_node.position import Position
from decoder_node.settings import DecoderSettings
from decoder_node.sources.source import Source
from decoder_node.tasks import OwnSource, SiteCamera
from framebus_tools.printing import Result
from framebus_tools.run.jobs.identity import source_of


@dataclass(eq=False)
class Job:
    channel: str
    source: Source
    settings: DecoderSettings
    position: Position = field(default_factory=Position)
    camera: SiteCamera | None = None
    fault: FramebusError | None = None  # why a camera could not be opened when its job was made
    earlier_error: FramebusError | None = None  # of the job that this one tries again
    lost: int = 0
    damage: int = 0
    error: FramebusError | None = None
    done: bool = False
    backoff: Backoff = field(default_factory=Backoff)
    not_before: float = 0.0
    ended_at: float = 0.0
    recording: IsRecording | None = None

    @property
    def endless(self) -> bool:
        return self.source.camera or self.settings.loop

    @property
    def runs_for_ever(self) -> bool:
        return self.endless and not self.settings.max_frames

    @property
    def revision(self) -> str:
        return self.camera.revision if self.camera else ""

    @property
    def task(self) -> OwnSource | SiteCamera:
        return self.camera or OwnSource(self.source, self.settings)

    @property
    def queues(self) -> bool:
        """A pipe does not, since its writer may be feeding another one that it would then hold up."""
        return not (self.endless or self.settings.live or self.source.pipe)

    @property
    def inherited_fds(self) -> list[int]:
        return [self.source.pipe.fd] if self.source.pipe and self.source.pipe.fd else []

    @cached_property
    def identity(self) -> str | None:
        """Its `source` in a manifest. Ask once it has a result. None for a camera, a pipe or a file that is gone."""
        if self.source.camera or self.source.pipe:
            return None
        if self.recording:
            return f"{self.address_digest[:12]}-{self.recording.size}-{self.recording.modified_ns}"
        try:
            return source_of(self.source.locations[0])
        except OSError:
            return None

    @property
    def address_digest(self) -> str:
        """Not the address's path, which may be secret, but something that differs with it."""
        return hashlib.sha256(os.fsencode(self.source.locations[0].rpartition("@")[2])).hexdigest()

    def become_file(self, recording: IsRecording) -> None:
        """Its address holds a recording, and no camera."""
        self.source, self.recording = self.source.as_recording(), recording
        self.camera = self.camera and replace(self.camera, recording=True)
        self.position = Position(sent=self.position.sent)

    def advance(self, result: Result) -> bool:
        """Note a frame's result. False if it is a repeat, from a restart."""
        if not (self.source.camera or result["epoch"].startswith(self.position.series)):
            return True  # from the decoder that had this channel before an edit
        position = self.position.past(result["epoch"], result["frame"])
        if position:
            self.position = position
            self.backoff.reset()
        return position is not None

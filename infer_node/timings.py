"""The time that a channel's recent frames took in each step. It is updated for every frame."""

from dataclasses import dataclass, field

_KEPT_EACH_SECOND = 0.8  # so that the last 10 s make up nine tenths of a mean
_FORGOTTEN = 1e-6  # the weight of a frame after about a minute


@dataclass(slots=True)
class Mean:
    seconds: float = 0.0
    frames: float = 0.0

    def add(self, seconds: float, frames: int = 1) -> None:
        self.seconds += seconds
        self.frames += frames


@dataclass(slots=True)
class Timings:
    """`decode` is CPU time, and the others are elapsed time."""

    decode: Mean = field(default_factory=Mean)
    wait: Mean = field(default_factory=Mean)
    infer: Mean = field(default_factory=Mean)
    publish: Mean = field(default_factory=Mean)

    def fade(self) -> None:
        """Call it once a second."""
        for mean in (self.decode, self.wait, self.infer, self.publish):
            mean.seconds *= _KEPT_EACH_SECOND
            mean.frames *= _KEPT_EACH_SECOND

    def milliseconds(self) -> dict[str, float]:
        """Only the steps that a frame has gone through lately."""
        steps = ("decode", self.decode), ("wait", self.wait), ("infer", self.infer), ("publish", self.publish)
        return {step: round(1000 * mean.seconds / mean.frames, 3) for step, mean in steps if mean.frames > _FORGOTTEN}

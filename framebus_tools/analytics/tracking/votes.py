"""Settles a track's attributes: each answer is a vote for its label, weighted by its score."""

from collections.abc import Iterable

from framebus import Attribute, Detection
from framebus.detection import NO_ATTRIBUTES, Attributes
from framebus_tools.analytics.tracking.stillness import centre, size
from infer_node.models.classes import normalised

VOTE_SECONDS = 1.0
MAX_NAMES, MAX_LABELS = 1024, 16
_MOVED = 0.15  # of its size
_LEAST_WEIGHT = 1e-6
_SATURATED = 0.9999  # a score so near 1 that new answers round to the same


class _Poll:
    """One attribute's votes. Misra and Gries's summary keeps every label with over 1/17 of the weight."""

    def __init__(self, item: Detection, name: str, seconds: float) -> None:
        self.began, self._name = seconds, name
        self._weights: dict[str, float] = {}
        self._votes = 0
        self._count(item, seconds)

    @property
    def winner(self) -> Attribute:
        """Its score is the mean over all votes, with 0 for those that went to another label."""
        label = max(self._weights, key=self._weights.__getitem__)
        return Attribute(label, round(self._weights[label] / self._votes, 4))

    def note(self, item: Detection, seconds: float) -> None:
        if self._is_new(item, seconds):
            self._count(item, seconds)

    def _is_new(self, item: Detection, seconds: float) -> bool:
        """The node repeats its answer for an object that has hardly moved, and that is no new vote.

        But a sure model repeats itself too. Then the signs of a new answer are the other attributes, and the time.
        A reused frame has the very same box.
        """
        last, answer = self._item, item.attributes[self._name]
        if answer != last.attributes[self._name] or abs(centre(item.box) - centre(last.box)) > _MOVED * size(last.box):
            return True
        is_due = item.box != last.box and round(seconds - self._counted_at, 6) >= VOTE_SECONDS
        return answer.score >= _SATURATED and (is_due or item.attributes != last.attributes)

    def _count(self, item: Detection, seconds: float) -> None:
        self._item, self._counted_at = item, seconds
        (label, score), weights = item.attributes[self._name], self._weights
        weights[label] = weights.get(label, 0) + max(score, _LEAST_WEIGHT)
        self._votes += 1
        if len(weights) > MAX_LABELS:
            least = weights.pop(min(weights, key=weights.__getitem__))
            self._weights = {label: weight - least for label, weight in weights.items()}


class Votes:
    def __init__(self) -> None:
        self._polls: dict[str, _Poll] = {}

    @property
    def winners(self) -> Attributes:
        return Attributes({name: poll.winner for name, poll in self._polls.items()}) if self._polls else NO_ATTRIBUTES

    def note(self, item: Detection, seconds: float) -> None:
        """An empty label, as of a plate that could not be read, is no vote."""
        for name, answer in item.attributes.items():
            if answer.label and name in self._polls:
                self._polls[name].note(item, seconds)
            elif answer.label and len(self._polls) < MAX_NAMES:
                self._polls[name] = _Poll(item, name, seconds)

    def are_settled(self, names: Iterable[str], seconds: float) -> bool:
        """Whether each of these `normalised` names has been voted on for long enough to judge a rule by it."""
        settled = [name for name, poll in self._polls.items() if round(seconds - poll.began, 6) >= VOTE_SECONDS]
        return set(map(normalised, settled)).issuperset(names)

"""What each process did with each buffer, as the mock kernel saw it."""

from collections import Counter, defaultdict


class Trace:
    def __init__(self, text):
        self._events = defaultdict(list)
        for line in text.splitlines():
            pid, event, *buffers = line.split()
            self._events[int(pid), event].append(set(buffers))

    def exported(self, pid):
        return Counter(buffer for buffers in self._events[pid, "export"] for buffer in buffers)

    def imported(self, pid):
        """From other processes. A node also imports the pictures of its self-check."""
        theirs = {buffer for other in {each for each, _ in self._events} - {pid} for buffer in self.exported(other)}
        return Counter(buffer for buffers in self._events[pid, "import"] for buffer in buffers & theirs)

    def written(self, decoder):
        """The buffer of each frame that VPP made for this decoder's node, in order."""
        ours = set(self.exported(decoder))
        return [buffer for buffers in self._events[decoder, "submit"] for buffer in buffers & ours][1:]  # 0 is a trial

    def read(self, node):
        """The imported buffers in each of the node's submissions that had any, in order."""
        theirs = set(self.imported(node))
        return [buffers & theirs for buffers in self._events[node, "submit"] if buffers & theirs]

    def read_from(self, node, decoder):
        """How often the node submitted each of this decoder's buffers, however the driver grouped and ordered them."""
        theirs = set(self.exported(decoder))
        return Counter(buffer for buffers in self.read(node) for buffer in buffers & theirs)

    def downloads(self, decoder):
        return len(self._events[decoder, "download"])

    def vpp_jobs(self, decoder):
        """libva's parameters for each frame. A standard of 1 is BT.601 and 2 is BT.709; a range of 2 is full."""
        return [dict(word.split("=") for word in words) for words in self._events[decoder, "vpp"]]

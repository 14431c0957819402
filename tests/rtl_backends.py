"""The rtl back end, with its memories placed for a test."""

from posefab.rtl.backend import RtlBackend


class Scattered(RtlBackend):
    """Puts each memory in block RAM or in LUTs, by its size and a seed."""

    def __init__(self, seed):
        self.seed = seed

    def placements(self, memory):
        options = super().placements(memory)
        return [options[(memory.depth + memory.width // 3 + self.seed) % len(options)]]

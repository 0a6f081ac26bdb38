"""Tracks the most memory that a process and its descendants have held."""

import contextlib

import psutil


class PeakMemory:
    """`bytes` is the peak over all samples. On Linux, pages that several processes share count once."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._most_resident = 0
        self.bytes = 0

    def sample(self) -> None:
        with contextlib.suppress(psutil.Error):  # If a process ends meanwhile, the sample is skipped.
            root = psutil.Process(self._pid)
            family = [root, *root.children(recursive=True)]
            alive = [process for process in family if process.status() != psutil.STATUS_ZOMBIE]
            resident = sum(process.memory_info().rss for process in alive)
            # Finding the shared pages is slow enough to disturb a timed run, so it is done only at a new high.
            if resident > self._most_resident:
                usages = [process.memory_full_info() for process in alive]
                self.bytes = max(self.bytes, sum(getattr(usage, "pss", usage.rss) for usage in usages))
                self._most_resident = resident

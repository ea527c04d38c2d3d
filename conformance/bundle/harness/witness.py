"""Reads NVML while a workload holds still, and compares a ledger with that."""

from __future__ import annotations

import time
from collections.abc import Callable

from .card import Card, Nvml, Unavailable
from .trial import NVML_TOLERANCE_BYTES, Json, Trial

# The sampler reads at least four times in this.
PAUSE_S = 1.2


class Witness:
    def __init__(self, card: Card) -> None:
        self._card = card
        # By the ledger's field. Each is a figure, or the reason why there is none.
        self._figures: dict[str, int | Unavailable] = {}
        # A moment late in the pause.
        self.unix_s = 0.0

    def watch(self, account: Json) -> None:
        before = self._read(account["pid"])
        time.sleep(PAUSE_S)
        self.unix_s = time.time() - PAUSE_S / 4
        for field, after in self._read(account["pid"]).items():
            first = before[field]
            has_moved = isinstance(first, int) and isinstance(after, int) and abs(after - first) > NVML_TOLERANCE_BYTES
            self._figures[field] = Unavailable("NVML's figure moved while the program held still") if has_moved else after

    def compare(self, trial: Trial, ledger: Json | None) -> None:
        for field, subject in [("nvml_bytes", "card, by NVML"), ("process_bytes", "process, by NVML")]:
            figure = self._figures[field]
            if isinstance(figure, int):
                trial.near(subject, ledger[field] if ledger else None, figure)
            else:
                trial.skip(subject, str(figure))

    def _read(self, pid: int) -> dict[str, int | Unavailable]:
        def figure(read: Callable[[Nvml], int]) -> int | Unavailable:
            try:
                return read(Nvml(self._card))
            except Unavailable as reason:
                return reason

        return {
            "nvml_bytes": figure(lambda nvml: nvml.memory().taken_bytes()),
            "process_bytes": figure(lambda nvml: nvml.process_bytes(pid)),
        }

"""Ctrl-C and SIGTERM ask a run to save and stop."""

import signal
import sys
from types import FrameType

import torch
from accelerate import Accelerator

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class StopRequest:
    """Listens while it is entered. A second Ctrl-C ends the process at once."""

    def __init__(self, accelerator: Accelerator) -> None:
        self._accelerator, self._asked = accelerator, False

    def __enter__(self) -> "StopRequest":
        self._before = {number: signal.signal(number, self._ask) for number in STOP_SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    def is_made(self) -> bool:
        """Of any process. Every process calls it at every step."""
        if self._accelerator.num_processes == 1:
            return self._asked
        return bool(self._accelerator.reduce(torch.tensor(float(self._asked), device=self._accelerator.device), "sum"))

    def _ask(self, _number: int, _frame: FrameType | None) -> None:
        # A launcher passes on a signal that its processes have also had, so only a lone process counts a second one.
        if self._accelerator.num_processes == 1:
            signal.signal(signal.SIGINT, self._before[signal.SIGINT])
        if not self._asked:
            print("\nStopping: this step will be finished and saved.", file=sys.stderr)
        self._asked = True

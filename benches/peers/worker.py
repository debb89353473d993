"""Runs the peers in a process of their own, which is replaced if one crashes or hangs it."""

import multiprocessing
import os
import traceback
from multiprocessing.connection import Connection
from typing import Any

PATIENCE_SECONDS = 90


class WorkerError(Exception):
    def __init__(self, summary: str, details: str = "") -> None:
        super().__init__(summary)
        self.details = details


class Worker:
    def __init__(self) -> None:
        self._start()

    def call(self, function: str, *args: object) -> Any:
        """Calls a function of `measure`."""
        try:
            self._pipe.send((function, args))
            if self._pipe.poll(PATIENCE_SECONDS):
                reply, is_usable = self._pipe.recv()
            else:
                reply, is_usable = WorkerError(f"no answer in {PATIENCE_SECONDS} s"), False
        except (EOFError, OSError):
            reply, is_usable = WorkerError("the process died"), False
        if not is_usable:
            self.close()
            self._start()
        if isinstance(reply, WorkerError):
            raise reply
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _start(self) -> None:
        self._pipe, far_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(target=_serve, args=(far_end,))
        self._process.start()
        far_end.close()


def _serve(pipe: Connection) -> None:
    # A pool of compilers would take the cores from the peers that are timed on the host.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    # Imported here so that only this process loads PyTorch.
    import measure

    measure.warm_up()
    while True:
        function, args = pipe.recv()
        try:
            pipe.send((getattr(measure, function)(*args), True))
        except Exception as error:  # noqa: BLE001 (a peer may raise anything)
            summary = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            details = traceback.format_exc(limit=-4)[-1000:]
            pipe.send((WorkerError(summary, details), measure.gpu_is_usable()))

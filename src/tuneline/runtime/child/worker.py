"""The process that the user's function runs in: `python -m tuneline.runtime.child.worker MODE FD`.

For each call it answers with the id of the process that makes it, and then that process's exit code.
`fresh` makes one call, `reuse` makes many, and `fork` only imports libraries and forks for each call.
"""

import atexit
import importlib
import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from typing import NoReturn

from tuneline.runtime.child.calls import Call, importing, perform, rehearse
from tuneline.runtime.child.open_files import save_open_files


def serve(mode: str, connection: Connection) -> NoReturn:
    nowhere, spare = os.open(os.devnull, os.O_WRONLY), None
    while True:
        try:
            call = _receive(connection)
        except EOFError:
            _leave(0)
        if mode == "fork" and _preload(call):
            if spare is None or not spare.take(call):
                (spare := _Fork(connection)).take(call)
            _send_output_to(nowhere)
            connection.send(spare.pid)
            connection.send(spare.wait())
            # Once nothing is left to import, the next child is forked while the runner stores this result.
            spare = None if call.list_imports else _Fork(connection, ahead=True)
        else:
            connection.send(os.getpid())
            code = perform(call)
            if mode != "reuse":
                _leave(code)
            code = _save_files(code, close=False)
            _send_output_to(nowhere)
            connection.send(code)


class _Fork:
    """A child that waits for one call, and leaves if its parent does first."""

    def __init__(self, runners: Connection, *, ahead: bool = False) -> None:
        self._connection, theirs = Pipe()
        _flush()
        self.pid = os.fork()
        if self.pid == 0:
            runners.close()
            self._connection.close()
            os.setpgid(0, 0)
            atexit._clear()
            try:
                if ahead:
                    rehearse()
                with theirs:
                    call = _receive(theirs)
            except (EOFError, OSError):
                os._exit(0)
            _leave(perform(call))
        theirs.close()
        with suppress(OSError):
            os.setpgid(self.pid, self.pid)  # The child does so too; whichever is first closes the race.

    def take(self, call: Call) -> bool:
        """Pass on a call and its log, which is this process's output. False if the child has been killed."""
        with self._connection, suppress(OSError):
            self._connection.send(call)
            send_handle(self._connection, 1, self.pid)
            return True
        return False

    def wait(self) -> int:
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


def _receive(connection: Connection) -> Call:
    """The next call. This process's output goes to its log from here on."""
    call: Call = connection.recv()
    _send_output_to(log := recv_handle(connection))
    os.close(log)
    return call


def _preload(call: Call) -> bool:
    """Import what the children will need. Returns whether this process is still safe to fork."""
    if call.preload:
        os.environ.update(call.preload_env)
        with importing():
            for name in call.preload:
                # A child that needs a broken module will meet the error itself, and show it.
                with suppress(Exception):
                    importlib.import_module(name)
            rehearse()  # What only a first run does, such as filling caches, is then done for every child.
    jax, torch = sys.modules.get("jax._src.xla_bridge"), sys.modules.get("torch.cuda")
    return not (jax and jax.backends_are_initialized()) and not (torch and torch.is_initialized())


def _save_files(code: int, *, close: bool) -> int:
    try:
        save_open_files(close=close)
    except OSError as error:
        print(f"A file that was left open cannot be saved: {error}", file=sys.stderr)
        return code or 1
    return code


def _send_output_to(descriptor: int) -> None:
    _flush()
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _leave(code: int) -> NoReturn:
    """Exit without tearing the interpreter down, which takes JAX longer than a short trial does."""
    try:
        if code == 0:
            threading._shutdown()  # type: ignore[attr-defined]  # Waits for saves in the background.
        # After an error, JAX's exit handler would wait for hosts that may never come.
        if code == 0 or os.environ.get("TUNELINE_HOST_COUNT", "1") == "1":
            atexit._run_exitfuncs()
        code = _save_files(code, close=True)
        _flush()
    finally:
        os._exit(code)


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[2]), False)
    serve(sys.argv[1], Connection(int(sys.argv[2])))

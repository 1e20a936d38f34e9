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
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import NoReturn

from tuneline.runtime.child.calls import Call, importing, perform
from tuneline.runtime.child.open_files import save_open_files


def serve(mode: str, connection: Connection) -> NoReturn:
    nowhere = os.open(os.devnull, os.O_WRONLY)
    while True:
        try:
            call: Call = connection.recv()
        except EOFError:
            _leave(0)
        log = recv_handle(connection)
        _send_output_to(log)
        os.close(log)
        if mode == "fork" and _preload(call):
            pid = os.fork()
            if pid == 0:
                connection.close()
                _after_fork()
                _leave(perform(call))
            _send_output_to(nowhere)
            with suppress(OSError):
                os.setpgid(pid, pid)  # The child does so too; whichever is first closes the race.
            connection.send(pid)
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        else:
            connection.send(os.getpid())
            code = perform(call)
            if mode != "reuse":
                _leave(code)
            code = _save_files(code, close=False)
            _send_output_to(nowhere)
        connection.send(code)


def _preload(call: Call) -> bool:
    """Import what the children will need. Returns whether this process is still safe to fork."""
    if call.preload:
        os.environ.update(call.preload_env)
        with importing():
            for name in call.preload:
                # A child that needs a broken module will meet the error itself, and show it.
                with suppress(Exception):
                    importlib.import_module(name)
    jax, torch = sys.modules.get("jax._src.xla_bridge"), sys.modules.get("torch.cuda")
    return not (jax and jax.backends_are_initialized()) and not (torch and torch.is_initialized())


def _after_fork() -> None:
    os.setpgid(0, 0)
    atexit._clear()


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

"""Joins the user's process to its peers, at the moment when it imports JAX.

Not earlier, so that the code may still set `XLA_FLAGS`, and code without JAX needs none. A command gets this
file through `startup`, on whatever Python it runs, so it imports only the standard library.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import importlib.util
import os
import sys
import threading
import time
from typing import Any

JOIN_VARIABLE = "TUNELINE_JOIN"  # The coordinator's address, until a process has joined it.
_SHUTDOWN_SECONDS = 1800  # How long a host that has finished waits for one that is still exporting.
_PATIENCE_SECONDS = 30


def initialize() -> None:
    if os.environ.get("TUNELINE_PATHWAYS") or os.environ.get(JOIN_VARIABLE):
        if "jax" in sys.modules:
            _join()
        else:
            sys.meta_path.insert(0, _JoinOnImport())


class _JoinOnImport:
    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name != "jax":
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, _JoinOnImport))
        spec: Any = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_join(module: object) -> None:
                load(module)
                _join()

            spec.loader.exec_module = load_and_join
        return spec


def _join() -> None:
    # Popped, so that a data loader's subprocess does not join in this host's name.
    if proxy := os.environ.pop("TUNELINE_PATHWAYS", None):
        if not importlib.util.find_spec("pathwaysutils"):
            raise ImportError('Pathways needs pathwaysutils. Add "tuneline[pathways]" to requirements.')
        pathways = importlib.import_module("pathwaysutils")
        # Set here, so that they win over a JAX_PLATFORMS that travelled from the submitter's machine.
        sys.modules["jax"].config.update("jax_platforms", "proxy")
        sys.modules["jax"].config.update("jax_backend_target", proxy)
        pathways.initialize()
    elif coordinator := os.environ.pop(JOIN_VARIABLE, None):
        jax = sys.modules["jax"]
        _bind_collectives(os.environ["TUNELINE_HOST_ADDRESS"])
        jax.distributed.initialize(
            coordinator,
            num_processes=int(os.environ["TUNELINE_HOST_COUNT"]),
            process_id=int(os.environ["TUNELINE_HOST_INDEX"]),
            coordinator_bind_address=coordinator,  # The default is every interface.
            cluster_detection_method="deactivate",
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
        jax.distributed.initialize = lambda *_, **__: None  # A script that does it itself runs unchanged.
        _leave_at_once_on_failure()


def _bind_collectives(address: str) -> None:
    """CPU collectives listen on whatever the host's name resolves to, and JAX has no option for it."""
    with contextlib.suppress(ImportError, AttributeError):
        native: Any = importlib.import_module("jaxlib._jax")
        native.make_gloo_tcp_collectives = functools.partial(
            native.make_gloo_tcp_collectives, hostname=address
        )


def _leave_at_once_on_failure() -> None:
    """JAX's exit handler waits for the other hosts, which are waiting for this one in a collective."""
    real_exit, codes, finished = sys.exit, [None], threading.Event()
    threading.Thread(target=_explain_a_long_wait, args=[finished], daemon=True).start()

    def remembering_exit(code: Any = None, /) -> Any:
        codes.append(code)
        real_exit(code)

    @atexit.register  # After JAX's, so it runs first.
    def leave() -> None:
        if code := (1 if hasattr(sys, "last_value") else codes[-1]):
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code if isinstance(code, int) else 1)
        finished.set()

    sys.exit = remembering_exit


def _explain_a_long_wait(finished: threading.Event) -> None:
    finished.wait()
    time.sleep(_PATIENCE_SECONDS)
    advice = "One that makes no progress is in a collective, which every host must call."
    os.write(2, f"[tuneline] This host has finished, and waits for the others. {advice}\n".encode())

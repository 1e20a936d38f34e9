"""Whether another host is alive: by its heartbeat, or, when that stops, by asking the host itself.

A heartbeat travels through the store, so it also stops when a request hangs or the way there is down.
The host trains on meanwhile, and to count it lost would throw away every step since the last checkpoint.
"""

import selectors
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from tuneline.runtime.multihost.plans import Heartbeat

SILENCE_SECONDS = 20.0
CUT_OFF_SECONDS = 300.0  # As long as a runner sits out an outage of the store.
ASK_AFTER_SECONDS = 5.0
_ANSWER_SECONDS = 3.0


class Answerer:
    """Tells whoever connects the name of this runner. The kernel alone accepts even for a frozen one."""

    def __init__(self, address: str, runner: str) -> None:
        self._server, self._runner = listen(address), runner
        self._server.setblocking(False)
        self.endpoint = address, self._server.getsockname()[1]
        self._closing, self._closed = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.close()
        self._thread.join()

    def _serve(self) -> None:
        with self._server, self._closed, selectors.DefaultSelector() as selector:
            selector.register(self._server, selectors.EVENT_READ)
            selector.register(self._closed, selectors.EVENT_READ)
            while all(key.fileobj is self._server for key, _ in selector.select()):
                with suppress(OSError), self._server.accept()[0] as caller:
                    caller.sendall(self._runner.encode())


@dataclass
class _Silence:
    """The seconds since a host's last heartbeat, and since any sign of life."""

    last: Heartbeat
    in_store: float = 0.0
    altogether: float = 0.0
    answer: Future[bool] | None = None


class Liveness:
    """What one host makes of the others' silence. It is timed on this host's clock alone."""

    def __init__(self, hosts: int) -> None:
        self._silences: dict[int, _Silence] = {}
        self._askers = ThreadPoolExecutor(hosts)  # A dead host's time-out delays no other's answer.

    def alive(self, host: int, heartbeat: Heartbeat, elapsed: float) -> bool:
        """Judge by the heartbeat that the store has now, `elapsed` seconds after the last look."""
        silence = self._silences.get(host)
        if not silence or (silence.last.runner, silence.last.tick) != (heartbeat.runner, heartbeat.tick):
            self._silences[host] = _Silence(heartbeat)
            return True
        silence.in_store += elapsed
        silence.altogether += elapsed
        if silence.answer and silence.answer.done():
            if silence.answer.result():
                silence.altogether = 0.0
            silence.answer = None
        if silence.altogether >= SILENCE_SECONDS or silence.in_store >= CUT_OFF_SECONDS:
            return False
        if silence.altogether >= ASK_AFTER_SECONDS and not silence.answer:
            silence.answer = self._askers.submit(_answers, heartbeat)
        return True

    def close(self) -> None:
        self._askers.shutdown()


def listen(address: str) -> socket.socket:
    """A server on a free port of one address."""
    return socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)


def _answers(heartbeat: Heartbeat) -> bool:
    if heartbeat.endpoint:
        with suppress(OSError), socket.create_connection(heartbeat.endpoint, _ANSWER_SECONDS) as connection:
            return connection.recv(64) == heartbeat.runner.encode()  # A new pod may have the old address.
    return False

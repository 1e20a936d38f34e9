"""A webhook on this machine, which keeps what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from helpers import eventually

TOKEN = "T000/B000/s3cr3tXXXXXXXX"


class Webhook(ThreadingHTTPServer):
    """It gives the `answers` in turn, and then 200. While `gate` is clear, it does not answer."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}/{TOKEN}"
        self.notices, self.answers, self.gate = [], [], threading.Event()
        self.gate.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self.shutdown()
        self.server_close()

    def got(self, count):
        """The first so many notices, once they are there."""
        return eventually(lambda: len(self.notices) >= count and self.notices)[:count]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.gate.wait()
        code = self.server.answers.pop(0) if self.server.answers else 200
        if code == 200:
            self.server.notices.append(notice)
        self.send_response(code)
        self.send_header("Location", "/elsewhere")
        self.send_header("Retry-After", "0")
        self.end_headers()

    def log_message(self, *_):
        pass

"""A package index with no upstream. It serves small made-up packages, and this Python's own as wheels."""

import base64
import functools
import importlib.metadata
import io
import threading
import zipfile
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_OF_THE_INSTALLATION = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json")


def made_up(name, version, *requires):
    """The files of a package whose module has its `VERSION`."""
    info = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": "\n".join(fields + [f"Requires-Dist: {each}" for each in requires]) + "\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }


def _wheel(stem, files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        record = f"{stem}.dist-info/RECORD"
        for name, content in (files | {record: "".join(f"{name},,\n" for name in [*files, record])}).items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100755 << 16
            archive.writestr(member, content)
    return data.getvalue()


@functools.cache
def _installed(name):
    """The wheel of a package that is installed here, by its file's name."""
    if name != "tuneline":
        with suppress(importlib.metadata.PackageNotFoundError):
            found = importlib.metadata.distribution(name)
            [stem] = {
                path.parts[0].removesuffix(".dist-info")
                for path in found.files
                if path.match("*-info/WHEEL") and len(path.parts) == 2
            }
            tag = [line[5:] for line in found.read_text("WHEEL").splitlines() if line.startswith("Tag: ")][-1]
            files = {}
            for path in found.files:
                if path.parts[0] != ".." and path.suffix != ".pyc" and path.name not in _OF_THE_INSTALLATION:
                    files[str(path)] = path.read_binary()
                elif path.match("../*/*/bin/uv"):
                    files[f"{stem}.data/scripts/uv"] = path.read_binary()
            return {f"{stem}-{tag}.whl": _wheel(stem, files)}
    return {}


class PackageIndex:
    """`requests` has the path of each one that it got. With `login`, as USER:PASSWORD, it refuses others."""

    def __init__(self, address="127.0.0.1", login=None):
        self.requests, self._made_up = [], {}
        index = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                index.requests.append(self.path)
                known = (
                    not login
                    or self.headers["Authorization"] == f"Basic {base64.b64encode(login.encode()).decode()}"
                )
                body = index._answer(*self.path.split("/")[2:4]) if known else b""
                self.send_response(200 if body else 404 if known else 401)
                self.send_header("Content-Type", "text/html")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                with suppress(OSError):
                    self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((address, 0), Handler)
        self.url = f"http://{address}:{self._server.server_port}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, name, version, *requires):
        wheel = _wheel(f"{name}-{version}", made_up(name, version, *requires))
        self._made_up.setdefault(name, {})[f"{name}-{version}-py3-none-any.whl"] = wheel

    def asked_for(self, name):
        return self.requests.count(f"/simple/{name}/")

    def _answer(self, name, file):
        wheels = self._made_up.get(name) or _installed(name)
        links = "".join(f'<a href="{each}">{each}</a>\n' for each in wheels)
        return wheels.get(file, b"") if file else links.encode()

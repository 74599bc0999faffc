"""The page's server: on loopback, behind a secret, in a thread of its own."""

import asyncio
import json
import secrets
import socket
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from tornado import web
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from earmark.errors import EarmarkError
from earmark.reviewing.api import CALLS, Excerpt, checked
from earmark.reviewing.excerpt import excerpt
from earmark.reviewing.session import Session

LOOPBACK = "127.0.0.1"
HOST_NAMES = (LOOPBACK, "localhost")  # on any port, since an SSH tunnel may change it
PAGE = Path(__file__).with_name("page")
LARGEST_REQUEST_BYTES = 1 << 20
HEADERS = {
    # wavesurfer.js writes its styles inline.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data:; media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows may guess otherwise


class Guarded(web.RequestHandler):
    """Answers only under the secret, at a loopback name, and to no other site's page."""

    def initialize(self, server: "Server") -> None:
        self.server = server

    def set_default_headers(self) -> None:
        for name, value in HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        request, own_origin = self.request, f"http://{self.request.host}"
        is_local = request.host_name in HOST_NAMES and request.headers.get("Origin", own_origin) == own_origin
        if not (is_local and self.admits(self.path_args[0].encode())):
            raise web.HTTPError(403)

    def admits(self, secret: bytes) -> bool:
        return secrets.compare_digest(secret, self.server.secret.encode())


class Launch(Guarded):
    """A browser's command line is visible to other users, so the address on it works only once."""

    def admits(self, secret: bytes) -> bool:
        return bool(self.server.ticket) and secrets.compare_digest(secret, self.server.ticket.encode())

    def get(self, ticket: str) -> None:
        self.server.ticket = ""
        self.redirect(f"/{self.server.secret}/")


class PageFile(Guarded):
    def get(self, secret: str, name: str) -> None:
        if not (path := self.server.files.get(name or "index.html")):
            raise web.HTTPError(404)
        self.set_header("Content-Type", f"{CONTENT_TYPES[path.suffix]}; charset=utf-8")
        self.write(path.read_bytes())


class Call(Guarded):
    async def post(self, secret: str, name: str) -> None:
        session = self.server.session
        answer: Any
        try:
            request = CALLS[name].model_validate_json(self.request.body)
            if isinstance(request, Excerpt):  # decoding must not hold up a decision
                key = session.standing(checked(session, request.number))
                answer = await asyncio.to_thread(excerpt, session.sources[key.fname], key.start, key.end, request.look)
            else:
                answer = request.answer(session)
        except (EarmarkError, OSError, ValidationError) as error:
            self.set_status(400)
            answer = str(error)
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(answer))


def _page_files() -> dict[str, Path]:
    # The package is there for its copy of wavesurfer.js, and is never imported.
    if not ((spec := find_spec("wavesurfer")) and spec.origin):
        raise EarmarkError("the review page needs the package wavesurfer; pip install it")
    scripts = Path(spec.origin).with_name("js")
    return {
        path.name: path for path in (*PAGE.iterdir(), scripts / "wavesurfer.min.js", scripts / "plugins/regions.min.js")
    }


class Server:
    """Serves a session from now until `stop`, or until the program ends."""

    def __init__(self, session: Session, port: int = 0) -> None:
        self.session, self.files = session, _page_files()
        self.secret, self.ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        try:
            sockets = bind_sockets(port, LOOPBACK)
        except OSError as error:
            raise EarmarkError(f"cannot listen on port {port}: {error.strerror}; choose another") from None
        origin = f"http://{LOOPBACK}:{sockets[0].getsockname()[1]}"
        self.url, self.launch_url = f"{origin}/{self.secret}/", f"{origin}/launch/{self.ticket}"
        self._ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(sockets)], daemon=True)
        self._thread.start()
        self._ready.wait()

    async def _serve(self, sockets: list[socket.socket]) -> None:
        routes = {r"/launch/([^/]+)": Launch, rf"/([^/]+)/api/({'|'.join(CALLS)})": Call, r"/([^/]+)/([^/]*)": PageFile}
        rules: list[Any] = [(pattern, handler, {"server": self}) for pattern, handler in routes.items()]
        application = web.Application(rules, log_function=lambda handler: None)  # a log would hold the secret
        server = HTTPServer(application, max_body_size=LARGEST_REQUEST_BYTES)
        server.add_sockets(sockets)
        self._loop, self._stopped = asyncio.get_running_loop(), asyncio.Event()
        self._ready.set()
        await self._stopped.wait()
        server.stop()
        await server.close_all_connections()

    def stop(self) -> None:
        """Close the page. Its decisions are saved already."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopped.set)
            self._thread.join()

    def _repr_html_(self) -> str:
        frame = f'<iframe src="{self.url}" allow="autoplay" style="width: 100%; height: 820px; border: 0"></iframe>'
        return f'{frame}<a href="{self.url}" target="_blank" rel="noreferrer">Open in a tab of its own</a>'

    def __repr__(self) -> str:
        return f"Review at {self.url}"

"""One real uvicorn on loopback for all tests. Like a reverse proxy, it gives each app a path of its own."""

import socket
import threading
from contextlib import contextmanager
from uuid import uuid4

import uvicorn


class Listener:
    def __init__(self):
        self._apps = {}
        # Asyncio turns Nagle's algorithm off only for a socket that names TCP as its protocol.
        self._socket = socket.socket(proto=socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.listen(256)
        config = uvicorn.Config(self._dispatch, interface="asgi3", lifespan="off", log_config=None, access_log=False)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[self._socket]], daemon=True)

    async def _dispatch(self, scope, receive, send):
        _, name, rest = scope["path"].split("/", 2)
        await self._apps[name]({**scope, "path": f"/{rest}", "raw_path": f"/{rest}".encode()}, receive, send)

    @contextmanager
    def serving(self, app):
        """The URL of an ASGI app."""
        self._apps[name := uuid4().hex] = app
        try:
            yield f"http://127.0.0.1:{self._socket.getsockname()[1]}/{name}"
        finally:
            del self._apps[name]

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()

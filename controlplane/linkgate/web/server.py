"""Listens for the page's requests."""

import logging
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

from waitress import wasyncore
from waitress.server import create_server

from linkgate.errors import BadInput
from linkgate.web.access import Access
from linkgate.web.app import create_app

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_THREADS = 8
_LARGEST_FORM = 2**16


@dataclass(frozen=True)
class Site:
    url: str  # with the token, if there is one
    _thread: Thread

    def announce_and_wait(self, say: Callable[[str], None]) -> None:
        with suppress(KeyboardInterrupt):
            say(f"The review page is at {self.url}\nPress Ctrl-C to stop it.")
            while self._thread.is_alive():
                time.sleep(0.5)


@contextmanager
def open_site(
    access: Access, host: str = "127.0.0.1", port: int = 0, url: str | None = None
) -> Iterator[Site]:
    """`url` is where reviewers reach it, if that is not where it listens."""
    if url is None and host not in _LOOPBACK:
        raise BadInput(f"To listen on {host}, also give --url: the address that reviewers open.")
    public = [_origin(url)] if url else []
    access.check()
    with closing(access), _listen(host, port) as listener:
        port = listener.getsockname()[1]
        local = [_origin(f"http://{name}:{port}") for name in _local_names(host)]
        origins = public or local
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server = create_server(
            create_app(access, origins),
            map=channels,
            sockets=[listener],
            threads=_THREADS,
            max_request_body_size=_LARGEST_FORM,
        )
        thread = Thread(target=server.run, daemon=True)
        thread.start()
        try:
            yield Site(
                f"{origins[0]}/" + (f"?token={access.token}" if access.token else ""), thread
            )
        finally:
            _stop(server, channels)
            thread.join()


def _local_names(host: str) -> list[str]:
    return ["[::1]" if host == "::1" else "127.0.0.1", "localhost"]


def _origin(url: str) -> str:
    """As a browser spells it."""
    try:
        parts = urlsplit(url.lower())
        port = {"http": ":80", "https": ":443"}[parts.scheme]
        if parts.hostname and parts.path in ("", "/") and parts.port != 0 and not parts.username:
            return f"{parts.scheme}://{parts.netloc.removesuffix(port)}"
    except (ValueError, KeyError):
        pass
    raise BadInput("Give --url a scheme and a host, and no path, as in https://review.example.org.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "Give another --port, or 0 for any free one."
        ) from None


def _stop(server: Any, channels: dict[int, Any]) -> None:
    """Answers that are being saved finish first. The sockets close on the thread that owns them."""
    server.task_dispatcher.shutdown()
    server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))

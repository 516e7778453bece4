"""Take a zklease lock from Python. Copy this file: it needs only the standard library.

    with zklease.lock("orders", key=order_id, wait=30) as lease:
        ship(order_id, lease.token)

The lease lives as long as its HTTP connection, so it ends with this process, even at kill -9.
For the same reason the response must be kept: one that is dropped closes, and frees the lock.
"""

from __future__ import annotations

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException, HTTPResponse
from urllib.parse import quote, urlencode, urlsplit

_ANSWER_SECONDS = 5.0


class Error(Exception):
    """The sidecar refused. code is its stable name for why, such as "unknown_lock"."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


class Busy(Error):
    """The wait ran out."""


class Lost(Error):
    """The lease has ended, or may have, so work done since may have been unprotected."""


@dataclass(frozen=True)
class Lease:
    id: str
    token: int
    # Set when the sidecar reports the end, or dies. One that has frozen reports nothing: see check.
    ended: threading.Event = field(default_factory=threading.Event)

    def check(self) -> float:
        """Returns the seconds for which the lock is certain to stay ours, or raises Lost."""
        asked = time.monotonic()
        valid_for: float = json.loads(self._call("GET", ""))["validForMs"] / 1000
        left = asked + valid_for - time.monotonic()
        if left <= 0:
            raise Lost("lease_lost", f"lease {self.id} was not confirmed in time")
        return left

    def _call(self, method: str, action: str) -> bytes:
        try:
            with closing(_connect(_ANSWER_SECONDS)) as connection:
                return _send(connection, method, f"/v1/leases/{self.id}{action}").read()
        except (Error, OSError, HTTPException) as error:
            raise Lost("lease_lost", str(error)) from error


@contextmanager
def lock(name: str, *, wait: float | None = None, **options: str | int) -> Iterator[Lease]:
    """Holds a lock for the length of a with block, and raises Lost if it was not held to the end.

    wait is in seconds: 0 tries once, and None waits until it is granted.
    The options are the API's, such as key, mode, permits and owner.
    """
    form = {"hold": "true", "container": os.environ.get("ZKLEASE_CONTAINER", ""), **options}
    if wait is not None:
        form["wait"] = str(wait)
    with closing(_connect(None if wait is None else wait + _ANSWER_SECONDS)) as connection:
        stream = _send(connection, "POST", f"/v1/locks/{quote(name, safe='')}/acquire", urlencode(form))
        connection.sock.settimeout(None)
        granted = json.loads(stream.readline())
        lease = Lease(granted["id"], granted["token"])
        follower = threading.Thread(target=_follow, args=(stream, lease.ended), daemon=True)
        follower.start()
        try:
            # The grant may have lain in a buffer while this process was paused.
            lease.check()
            yield lease
        except BaseException:
            with suppress(Lost):
                lease._call("POST", "/release")
            raise
        else:
            lease._call("POST", "/release")
        finally:
            with suppress(OSError):
                connection.sock.shutdown(socket.SHUT_RDWR)
            follower.join()


def _follow(stream: HTTPResponse, ended: threading.Event) -> None:
    with suppress(OSError, ValueError, HTTPException):
        while json.loads(stream.readline())["state"] == "held":
            pass
    ended.set()


def _connect(timeout: float | None) -> HTTPConnection:
    url = os.environ.get("ZKLEASE_URL", "").strip() or "127.0.0.1:7070"
    return HTTPConnection(urlsplit(url if "//" in url else f"//{url}").netloc, timeout=timeout)


def _send(connection: HTTPConnection, method: str, path: str, form: str | None = None) -> HTTPResponse:
    connection.request(method, path, form)
    response = connection.getresponse()
    if response.status < 300:
        return response
    problem = json.load(response)
    raise {"busy": Busy, "lease_lost": Lost}.get(problem["code"], Error)(problem["code"], problem["detail"])

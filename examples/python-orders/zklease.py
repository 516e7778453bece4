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
    """The sidecar refused, or did not answer. code is its stable name for why, such as "unknown_lock"."""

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
    # Set when the lease has ended or is in doubt. Work that goes on for long should watch it, and stop.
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
def lock(name: str, *, wait: float | None = None, **options: str | int | None) -> Iterator[Lease]:
    """Holds a lock for the length of a with block, and raises Lost if it was not held to the end.

    wait is in seconds: 0 tries once, and None waits until it is granted.
    The options are the API's, such as key, mode, permits and owner.
    """
    given = {"container": os.environ.get("ZKLEASE_CONTAINER"), **options, "wait": wait, "hold": "true"}
    # None must not become the key "None".
    form = {option: value for option, value in given.items() if value is not None}
    with closing(_connect(None if wait is None else wait + _ANSWER_SECONDS)) as connection:
        stream = _send(connection, "POST", f"/v1/locks/{quote(name, safe='')}/acquire", urlencode(form))
        granted = json.loads(stream.readline())
        lease = Lease(granted["id"], granted["token"])
        valid_for = granted["validForMs"] / 1000
        follower = threading.Thread(target=_follow, args=(connection.sock, stream, valid_for, lease.ended), daemon=True)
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


def _follow(sock: socket.socket, stream: HTTPResponse, valid_for: float, ended: threading.Event) -> None:
    """Sets ended while a sixth of the validity is left to stop in. A lease that has ended has none."""
    margin = valid_for / 6
    with suppress(OSError, ValueError, HTTPException):
        while valid_for > margin:
            sock.settimeout(valid_for - margin)  # A frozen sidecar says nothing.
            valid_for = json.loads(stream.readline())["validForMs"] / 1000
            margin = max(margin, valid_for / 6)
    ended.set()


def _connect(timeout: float | None) -> HTTPConnection:
    url = os.environ.get("ZKLEASE_URL", "").strip() or "127.0.0.1:7070"
    return HTTPConnection(urlsplit(url if "//" in url else f"//{url}").netloc, timeout=timeout)


def _send(connection: HTTPConnection, method: str, path: str, form: str | None = None) -> HTTPResponse:
    try:
        connection.request(method, path, form)
        response = connection.getresponse()
    except OSError as error:
        raise Error("unavailable", f"no answer from the sidecar at {connection.host}:{connection.port}: {error}") from error
    if response.status < 300:
        return response
    problem = json.load(response)
    raise {"busy": Busy, "lease_lost": Lost}.get(problem["code"], Error)(problem["code"], problem["detail"])

"""Holds kazoo's Lock on a path as standard input says: a number of seconds to wait, or "release"."""

import sys

from kazoo.client import KazooClient
from kazoo.exceptions import LockTimeout


def main(hosts: str, path: str) -> None:
    client = KazooClient(hosts, timeout=30)
    client.start(timeout=60)
    lock = client.Lock(path, "kazoo", extra_lock_patterns=["-lock-"])
    for line in sys.stdin:
        try:
            done = lock.release() if line.strip() == "release" else lock.acquire(timeout=float(line))
        except LockTimeout:
            done = False
        print("ok" if done else "busy", flush=True)
    client.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])

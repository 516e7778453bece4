"""Works through the orders. Workers run side by side, and never on the same order."""

import time

import zklease


def main() -> None:
    for order in ("1001", "1002"):
        with zklease.lock("orders", key=order, wait=600, owner="worker") as lease:
            print(f"started order {order} with token {lease.token}", flush=True)
            time.sleep(2)
            lease.check()  # Ask again before a step that cannot be undone.
            print(f"finished order {order}", flush=True)


if __name__ == "__main__":
    main()

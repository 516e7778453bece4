import gc
import os
import signal
import unittest
import urllib.request

import zklease


class Client(unittest.TestCase):
    def take(self, name, **options):
        with zklease.lock(name, **options) as lease:
            return lease

    def test_the_lock_is_held_for_the_whole_block_and_no_longer(self):
        key = "a&b=c/ü"
        with zklease.lock("orders", key=key, wait=0) as lease:
            gc.collect()
            self.assertRaises(zklease.Busy, self.take, "orders", key=key, wait=0.2)
            self.take("orders", key="a", wait=0)
            self.assertGreater(lease.check(), 0)
            self.assertFalse(lease.ended.is_set())
        self.assertGreater(self.take("orders", key=key, wait=0).token, lease.token)

    def test_an_exception_passes_through_and_frees_the_lock(self):
        with self.assertRaises(KeyError), zklease.lock("vendor", permits=3):
            raise KeyError
        self.take("vendor", permits=3, wait=0)

    def test_a_loss_is_told(self):
        with self.assertRaisesRegex(zklease.Lost, "asked to lose"), zklease.lock("db") as lease:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(os.environ["ZKLEASE_URL"] + "/v1/locks/db/lose", b"").close()
            self.assertTrue(lease.ended.wait(60))
            self.assertRaises(zklease.Lost, lease.check)
        self.take("db", wait=0)

    def test_a_frozen_sidecar_is_doubted_and_the_lock_is_kept(self):
        sidecar = int(os.environ["SIDECAR_PID"])
        with zklease.lock("db") as lease:
            os.kill(sidecar, signal.SIGSTOP)
            try:
                self.assertTrue(lease.ended.wait(20))
            finally:
                os.kill(sidecar, signal.SIGCONT)
            self.assertRaises(zklease.Busy, self.take, "db", wait=0.2)

    def test_none_is_no_key(self):
        self.assertRaisesRegex(zklease.Error, "is keyed", self.take, "orders", key=None)

    def test_a_refusal_has_its_code(self):
        with self.assertRaises(zklease.Error) as caught:
            self.take("no/such")
        self.assertEqual(caught.exception.code, "unknown_lock")


unittest.main()

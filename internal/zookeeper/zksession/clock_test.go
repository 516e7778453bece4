package zksession

import (
	"strings"
	"testing"
	"time"
)

func TestClockCountsFromTheHeartbeatBeforeLast(t *testing.T) {
	const timeout, tick = 15 * time.Second, 2 * time.Second
	c := clock{tick: tick, timeout: MaxTimeout}
	dialed := time.Now()
	c.handshake(dialed, timeout)
	want := func(from time.Time) {
		t.Helper()
		if got := c.validUntil.Sub(from); got != 14800*time.Millisecond {
			t.Fatalf("valid for %v from the touch, want 14.8s", got)
		}
	}
	if c.validUntil.After(dialed) {
		t.Fatal("a handshake alone made the session valid")
	}
	c.committed(c.touched)
	want(dialed)

	first, second := dialed.Add(2*time.Second), dialed.Add(4*time.Second)
	c.heartbeat(first, first)
	c.committed(c.touched)
	want(dialed)

	// No ping need have fallen between these two, so the later proves nothing.
	c.heartbeat(first.Add(time.Second), first.Add(time.Second))
	c.committed(c.touched)
	want(dialed)

	c.heartbeat(second, second)
	want(dialed)
	c.committed(c.touched)
	want(first)

	c.committed(dialed)
	want(first)
}

func TestClockKeepsTheSmallestTimeout(t *testing.T) {
	c := clock{tick: time.Second, timeout: MaxTimeout}
	dialed := time.Now()
	c.handshake(dialed, 20*time.Second)
	c.committed(c.touched)
	c.handshake(dialed, 10*time.Second)
	c.handshake(dialed, 30*time.Second)
	c.committed(c.touched)
	if left := c.validUntil.Sub(dialed); left >= 10*time.Second {
		t.Fatalf("valid for %v after a server granted 10s", left)
	}
}

func TestValidateNamesTheSettingToChange(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"--zookeeper":             func(c *Config) { c.Connect = " " },
		"give a connect string":   func(c *Config) { c.Connect = "zk://host:2181" },
		"raise --session-timeout": func(c *Config) { c.Timeout = 4 * time.Second },
		"at most 1m0s":            func(c *Config) { c.Timeout = 2 * time.Minute },
		"--tick-time":             func(c *Config) { c.TickTime = 0 },
		"--credentials-file":      func(c *Config) { c.CredentialsFile = t.TempDir() + "/absent" },
		"--tls-key-file":          func(c *Config) { c.TLSCertFile = "client.pem" },
	} {
		config := Config{Connect: "a:2181, b/chroot/", Timeout: 15 * time.Second, TickTime: 2 * time.Second}
		if err := config.Validate(); err != nil || config.Chroot() != "/chroot" {
			t.Fatalf("a good configuration gave %v and the chroot %q", err, config.Chroot())
		}
		change(&config)
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a mention of %q", err, want)
		}
	}
}

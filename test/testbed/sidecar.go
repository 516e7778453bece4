package testbed

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// SidecarOptions configures a sidecar process.
type SidecarOptions struct {
	// ZooKeeper is the connect string, and Tick the ensemble's tickTime.
	ZooKeeper string
	Tick      time.Duration
	// SessionTimeout is the sidecar's own default if zero.
	SessionTimeout time.Duration
	// Namespace is "default" and Pod is "pod-<port>" unless set.
	Namespace, Pod string
	// Credentials is a digest "user:password", if any.
	Credentials string
	// Listen is a free loopback address unless set.
	Listen string
	// Program is the zklease binary, which is built unless set.
	Program string
	// Args are further flags.
	Args []string
}

// Sidecar is a real `zklease sidecar` process, and a client of it.
type Sidecar struct {
	Process
	API
	// Pod is the name that it goes by in a lock's status.
	Pod string
	// CredentialsFile is its --credentials-file.
	CredentialsFile string

	dir string
}

// StartSidecar starts a sidecar and waits until it listens, which it does without ZooKeeper too.
func StartSidecar(o SidecarOptions) (s *Sidecar, err error) {
	if o.Program == "" {
		if o.Program, err = Build("zklease"); err != nil {
			return nil, err
		}
	}
	if o.Listen == "" {
		if o.Listen, err = FreeAddr(); err != nil {
			return nil, err
		}
	}
	s = &Sidecar{API: API{URL: "http://" + o.Listen}, Pod: cmp.Or(o.Pod, "pod-"+port(o.Listen))}
	if s.dir, err = os.MkdirTemp("", "zklease-"+s.Pod+"-"); err != nil {
		return nil, err
	}
	s.CredentialsFile = filepath.Join(s.dir, "credentials")
	s.Log = filepath.Join(s.dir, "log")
	s.Command = []string{
		o.Program, "sidecar", "--listen", o.Listen, "--namespace", cmp.Or(o.Namespace, "default"), "--pod", s.Pod,
		"--zookeeper", o.ZooKeeper, "--tick-time", o.Tick.String(), "--credentials-file", s.CredentialsFile,
	}
	if o.SessionTimeout != 0 {
		s.Command = append(s.Command, "--session-timeout", o.SessionTimeout.String())
	}
	s.Command = append(s.Command, o.Args...)
	s.Ready = func() error { return s.Call(context.Background(), http.MethodGet, "/healthz", "").Want(http.StatusOK) }
	if err = os.WriteFile(s.CredentialsFile, []byte(o.Credentials+"\n"), 0o600); err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// NewSidecar is StartSidecar for the length of a test. It shows the log if the test fails.
func NewSidecar(t testing.TB, options SidecarOptions) *Sidecar {
	t.Helper()
	s, err := StartSidecar(options)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of %s:\n%s", s.Pod, s.LogTail())
		}
		Must(t, s.Close())
	})
	return s
}

// Close kills the sidecar and deletes its files. It fails as Crashes does.
func (s *Sidecar) Close() error {
	s.Kill()
	return errors.Join(s.Crashes(), os.RemoveAll(s.dir))
}

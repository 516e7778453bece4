package commands

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

var zklease string

func TestMain(m *testing.M) {
	// A shell's background job ignores SIGINT, and children inherit that unless it is caught.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	var err error
	if zklease, err = testbed.Build("zklease"); err == nil {
		// The race detector would otherwise keep each process, and its connections, for a second longer.
		err = os.Setenv("GORACE", "atexit_sleep_ms=0")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// server is a `zklease dev` with the locks of testdata.
type server struct {
	testbed.Process
	testbed.API
}

func newServer(t *testing.T, args ...string) *server {
	t.Helper()
	s := stoppedServer(t, args...)
	testbed.Must(t, s.Start())
	return s
}

func stoppedServer(t *testing.T, args ...string) *server {
	listen, err := testbed.FreeAddr()
	testbed.Must(t, err)
	s := &server{API: testbed.API{URL: "http://" + listen}}
	s.Command = append([]string{zklease, "dev", "-f", "testdata/locks.yaml", "--listen", listen}, args...)
	s.Log = filepath.Join(t.TempDir(), "log")
	s.Ready = func() error { return s.Call(context.Background(), http.MethodGet, "/healthz", "").Want(http.StatusOK) }
	t.Cleanup(func() {
		s.Kill()
		testbed.Must(t, s.Crashes())
	})
	return s
}

func (s *server) lose(t *testing.T, lock string) {
	t.Helper()
	testbed.Must(t, s.Call(t.Context(), http.MethodPost, "/v1/locks/"+lock+"/lose", "").Want(http.StatusNoContent))
}

func awaitQueue(t *testing.T, api testbed.API, lock string, held, waiting int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		reply := api.Call(t.Context(), http.MethodGet, "/v1/locks/"+lock, "")
		if !strings.Contains(reply.Body, fmt.Sprintf(`"held":%d,"waiting":%d,`, held, waiting)) {
			return fmt.Errorf("got %v, want %d held and %d waiting", reply, held, waiting)
		}
		return nil
	})
}

// call is one use of the program, in a session of its own and so without a terminal.
type call struct {
	*exec.Cmd
	t      *testing.T
	dir    string
	exited chan struct{}
	// alive is the reading end of a FIFO, $ALIVE, which a script opens so that all that it starts inherits it.
	alive int
}

func prepare(t *testing.T, api testbed.API, args ...string) *call {
	c := &call{Cmd: exec.Command(zklease, args...), t: t, dir: t.TempDir(), exited: make(chan struct{})}
	fifo := filepath.Join(c.dir, "alive")
	testbed.Must(t, syscall.Mkfifo(fifo, 0o600))
	var err error
	c.alive, err = syscall.Open(fifo, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	testbed.Must(t, err)
	t.Cleanup(func() { syscall.Close(c.alive) })
	c.Env = append(testbed.CleanEnv(), "ZKLEASE_URL="+api.URL, "ALIVE="+fifo, "DIR="+c.dir, "ZKLEASE="+zklease)
	c.Stdout, c.Stderr = c.create("stdout"), c.create("stderr")
	c.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return c
}

func (c *call) create(name string) *os.File {
	file, err := os.Create(filepath.Join(c.dir, name))
	testbed.Must(c.t, err)
	c.t.Cleanup(func() { file.Close() })
	return file
}

func (c *call) start() *call {
	c.t.Helper()
	testbed.Must(c.t, c.Start())
	go func() {
		_ = c.Wait()
		close(c.exited)
	}()
	c.t.Cleanup(func() {
		_ = c.Process.Kill()
		<-c.exited
		if strings.Contains(c.stderr(), "DATA RACE") || c.t.Failed() {
			c.t.Errorf("%q wrote:\n%s%s", c.Args[1:], c.stdout(), c.stderr())
		}
	})
	return c
}

func start(t *testing.T, api testbed.API, args ...string) *call {
	t.Helper()
	return prepare(t, api, args...).start()
}

// script returns the arguments that run a shell script under the lock db.
func script(text string, flags ...string) []string {
	return append(append([]string{"run", "db"}, flags...), "--", "sh", "-c", text)
}

// stubborn outlasts SIGTERM, as do its child and an orphan that has left the session.
const stubborn = `exec 9>"$ALIVE"
trap '' TERM
sleep 300 &
(setsid sh -c 'touch "$DIR/left"; exec sleep 300' &)
until [ -e "$DIR/left" ]; do sleep 0.01; done
trap 'echo terminated' TERM
echo "ready $PPID"
while :; do wait; done`

func (c *call) read(name string) string {
	text, err := os.ReadFile(filepath.Join(c.dir, name))
	testbed.Must(c.t, err)
	return string(text)
}

func (c *call) stdout() string { return c.read("stdout") }
func (c *call) stderr() string { return c.read("stderr") }

func (c *call) await(stream func() string, text string) *call {
	c.t.Helper()
	testbed.Eventually(c.t, func() error {
		if !strings.Contains(stream(), text) {
			return fmt.Errorf("it has not written %q", text)
		}
		return nil
	})
	return c
}

func (c *call) prints(text string) *call { c.t.Helper(); return c.await(c.stdout, text) }
func (c *call) says(text string) *call   { c.t.Helper(); return c.await(c.stderr, text) }

func (c *call) exits(code int) *call {
	c.t.Helper()
	select {
	case <-c.exited:
	case <-time.After(testbed.Patience):
		c.t.Fatal("it did not exit")
	}
	if got := c.ProcessState.ExitCode(); got != code {
		c.t.Fatalf("it exited with %v, want %d", c.ProcessState, code)
	}
	return c
}

func (c *call) signal(number syscall.Signal) { testbed.Must(c.t, c.Process.Signal(number)) }

func (c *call) treeLives() bool {
	_, err := syscall.Read(c.alive, make([]byte, 1))
	return errors.Is(err, syscall.EAGAIN)
}

// successor queues for db behind a running script. The function that it returns waits for
// the grant, and fails the test if any process of the script's was alive at that moment.
func (c *call) successor(api testbed.API) (granted func() (lease string)) {
	c.t.Helper()
	if !c.treeLives() {
		c.t.Fatal("the script is not running")
	}
	var reply testbed.Reply
	outcome := make(chan error, 1)
	go func() {
		reply = api.Acquire(c.t.Context(), "db", "wait=60s")
		err := reply.Want(http.StatusOK)
		if err == nil && c.treeLives() {
			err = errors.New("the lock passed on while the command's tree was alive")
		}
		outcome <- err
	}()
	awaitQueue(c.t, api, "db", 1, 1)
	return func() string {
		c.t.Helper()
		testbed.Must(c.t, <-outcome)
		return reply.ID
	}
}

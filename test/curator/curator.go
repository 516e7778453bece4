// Package curator takes locks with the real Apache Curator, in a JVM of its own.
package curator

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

// Recipe is one of Curator's locks.
type Recipe string

// InterProcessMutex, the two sides of InterProcessReadWriteLock, InterProcessSemaphoreV2 and InterProcessSemaphoreMutex.
const (
	Mutex          Recipe = "mutex"
	Read           Recipe = "read"
	Write          Recipe = "write"
	Semaphore      Recipe = "semaphore"
	SemaphoreMutex Recipe = "semaphore-mutex"
)

// Lock is a recipe on a path.
type Lock struct {
	Recipe Recipe
	Path   string
	// Max is a Semaphore's number of permits, of which each acquire takes one.
	Max int
}

// Forever is the wait of an acquire with no time limit.
const Forever = -time.Millisecond

// ErrBusy means that an acquire's wait ran out.
var ErrBusy = errors.New("curator: the lock is busy")

// Options configures a Client.
type Options struct {
	// ZooKeeper is the connect string.
	ZooKeeper string
	// SessionTimeout is 30s unless set.
	SessionTimeout time.Duration
}

// Client is one CuratorFramework, with no credentials. Any number of goroutines may use it.
type Client struct {
	jvm    *exec.Cmd
	input  io.Writer
	log    strings.Builder
	exited chan struct{}
	serial atomic.Int64
	// answers maps the number of each unanswered call to a chan string.
	answers sync.Map
}

// Start starts a client and waits until it is connected.
func Start(options Options) (*Client, error) {
	classes, err := compiled()
	if err != nil {
		return nil, err
	}
	c := &Client{exited: make(chan struct{})}
	c.jvm = exec.Command("java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classes+":"+jars, "Driver",
		options.ZooKeeper, strconv.FormatInt(cmp.Or(options.SessionTimeout, 30*time.Second).Milliseconds(), 10))
	c.jvm.Stderr, c.jvm.SysProcAttr = &c.log, testbed.DieWithParent()
	input, inputErr := c.jvm.StdinPipe()
	output, outputErr := c.jvm.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := c.jvm.Start(); err != nil {
		return nil, err
	}
	c.input = input
	connected := c.expect(0)
	go c.readAnswers(output)

	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	if err := c.await(ctx, connected); err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to %s: %w", options.ZooKeeper, err)
	}
	return c, nil
}

// New is Start for the length of a test.
func New(t testing.TB, options Options) *Client {
	t.Helper()
	c, err := Start(options)
	testbed.Must(t, err)
	t.Cleanup(c.Close)
	return c
}

// Signal signals the JVM, to freeze or thaw it.
func (c *Client) Signal(signal os.Signal) {
	_ = c.jvm.Process.Signal(signal) // It fails only when the process has ended.
}

// Close kills the JVM. As after any crash, its locks stay until its session expires.
func (c *Client) Close() {
	c.Signal(os.Kill)
	<-c.exited
}

// Held is a lock that Curator has granted.
type Held struct {
	client *Client
	holder int64
}

// Acquire takes a lock on a new thread, so it never re-enters. If ctx ends first,
// the thread keeps its place and gives the lock up as soon as it has it.
func (c *Client) Acquire(ctx context.Context, lock Lock, wait time.Duration) (*Held, error) {
	held := &Held{client: c, holder: c.serial.Add(1)}
	command := fmt.Sprintf("acquire\t%s\t%s\t%d\t%d", lock.Recipe, lock.Path, lock.Max, wait.Milliseconds())
	if err := c.await(ctx, held.send(command)); err != nil {
		held.send("release")
		return nil, err
	}
	return held, nil
}

// Confirm returns nil only if the lock was held from its grant until after Confirm
// was called. Curator itself goes on believing in a lock whose session has expired.
func (h *Held) Confirm(ctx context.Context) error { return h.client.await(ctx, h.send("confirm")) }

// Release gives the lock back, even if ctx ends first. It succeeds on a lost lock too.
func (h *Held) Release(ctx context.Context) error { return h.client.await(ctx, h.send("release")) }

func (h *Held) send(command string) <-chan string {
	call := h.client.serial.Add(1)
	answer := h.client.expect(call)
	// A write fails only when the JVM has exited, which await reports.
	_, _ = fmt.Fprintf(h.client.input, "%d\t%d\t%s\n", call, h.holder, command)
	return answer
}

func (c *Client) expect(call int64) <-chan string {
	answer := make(chan string, 1)
	c.answers.Store(strconv.FormatInt(call, 10), answer)
	return answer
}

func (c *Client) readAnswers(output io.Reader) {
	for lines := bufio.NewScanner(output); lines.Scan(); {
		call, outcome, _ := strings.Cut(lines.Text(), " ")
		if answer, found := c.answers.LoadAndDelete(call); found {
			answer.(chan string) <- outcome
		}
	}
	_ = c.jvm.Wait() // Its log says more than its status.
	close(c.exited)
}

func (c *Client) await(ctx context.Context, answer <-chan string) error {
	select {
	case outcome := <-answer:
		switch outcome {
		case "ok":
			return nil
		case "busy":
			return ErrBusy
		}
		return errors.New("curator: " + outcome)
	case <-c.exited:
		return fmt.Errorf("curator: the JVM has exited\n%s", c.log.String())
	case <-ctx.Done():
		return ctx.Err()
	}
}

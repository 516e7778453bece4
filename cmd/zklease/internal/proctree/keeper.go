package proctree

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"
)

// Keeper is the process that holds the lock and runs the command.
type Keeper struct {
	// Signals are those meant for the command. Orphaned closes when the front has been killed.
	Signals  <-chan Signal
	Orphaned <-chan struct{}

	lifeline *os.File
	terminal bool
}

// Signal is one that was sent to the front or the keeper.
type Signal struct {
	syscall.Signal
	// Delivered means that the terminal has sent it to the command too.
	Delivered bool
}

// NewKeeper takes up the lifeline of a process for which [IsKeeper] is true.
func NewKeeper() (*Keeper, error) {
	descriptor, err := strconv.Atoi(os.Getenv(lifelineVariable))
	if err != nil {
		return nil, fmt.Errorf("%s is for zklease's own use: unset it", lifelineVariable)
	}
	if err := errors.Join(os.Unsetenv(lifelineVariable), adoptOrphans()); err != nil {
		return nil, err
	}
	syscall.CloseOnExec(descriptor)
	// A closed stderr must not end the keeper. Ignoring the signal would be inherited by the command.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals, orphaned, relayed := make(chan Signal, 16), make(chan struct{}), make(chan syscall.Signal)
	k := &Keeper{Signals: signals, Orphaned: orphaned, lifeline: os.NewFile(uintptr(descriptor), "lifeline"), terminal: hasTerminal()}
	go k.merge(catchSignals(), relayed, signals)
	go func() {
		defer close(orphaned)
		for number := make([]byte, 1); ; {
			if _, err := k.lifeline.Read(number); err != nil {
				return
			}
			if caught := syscall.Signal(number[0]); k.terminal {
				time.AfterFunc(echoTime/4, func() { relayed <- caught })
			} else {
				relayed <- caught
			}
		}
	}()
	return k, nil
}

// echoTime is how long after a signal to the whole job the front's copy of it may arrive.
const echoTime = 400 * time.Millisecond

// merge tells Ctrl-C, which reaches every process of the job, from a kill of the front alone.
// Many programs take a second interrupt as an order to abandon their clean-up.
func (k *Keeper) merge(direct <-chan os.Signal, relayed <-chan syscall.Signal, merged chan<- Signal) {
	lastDirect := map[syscall.Signal]time.Time{}
	for {
		select {
		case caught := <-direct:
			number := caught.(syscall.Signal)
			lastDirect[number] = time.Now()
			merged <- Signal{number, k.terminal && (number == syscall.SIGINT || number == syscall.SIGQUIT || number == syscall.SIGWINCH)}
		case number := <-relayed:
			if time.Since(lastDirect[number]) > echoTime {
				merged <- Signal{Signal: number}
			}
		}
	}
}

// Share keeps a connection open for as long as either process lives. The front
// never reads the message that carries it, and need not: an unread one holds it too.
func (k *Keeper) Share(connection syscall.Conn) error {
	raw, err := connection.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(descriptor uintptr) {
		sendErr = syscall.Sendmsg(int(k.lifeline.Fd()), []byte{0}, syscall.UnixRights(int(descriptor)), nil, 0)
	})
	return errors.Join(err, sendErr)
}

// Start runs the command. Its tree must be the keeper's only children.
func (k *Keeper) Start(path string, args, env []string) (*Tree, error) {
	tree, err := start(path, args, env, !k.terminal)
	// A suspended job can be resumed, so the keeper must go on watching its lease.
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	return tree, err
}

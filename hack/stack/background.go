package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A supervisor in the background owns the stack's processes and takes orders on a socket. No
// process id is ever stored, so `down` cannot end a stranger that has inherited one.
const (
	socketFile = ".local/stack.sock"
	envFile    = ".local/env"
	logDir     = ".local/logs"
	dataDir    = ".local/data"
)

var sidecarAddrs = [2]string{"127.0.0.1:7070", "127.0.0.1:7080"}

type answer struct{ Text, Error string }

func up() error {
	conn, err := net.Dial("unix", socketFile)
	if err != nil {
		if err := startSupervisor(); err != nil {
			return err
		}
		if conn, err = net.Dial("unix", socketFile); err != nil {
			return err
		}
	}
	return order(conn, "up")
}

func down() error {
	if conn, err := net.Dial("unix", socketFile); err == nil {
		return order(conn, "down")
	}
	fmt.Println("The local stack is not running.")
	return nil
}

func order(conn net.Conn, command string) error {
	defer conn.Close()
	var a answer
	if err := errors.Join(json.NewEncoder(conn).Encode(command), json.NewDecoder(conn).Decode(&a)); err != nil {
		return fmt.Errorf("the supervisor did not answer, see %s/stack.log: %w", logDir, err)
	}
	if a.Error != "" {
		return errors.New(a.Error)
	}
	fmt.Println(a.Text)
	return nil
}

// startSupervisor hands it a socket that already listens, so that the first order need not wait.
func startSupervisor() error {
	data, err := filepath.Abs(dataDir)
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(socketFile), os.RemoveAll(data), os.RemoveAll(logDir)); err != nil {
		return err
	}
	if err := errors.Join(os.MkdirAll(data, 0o700), os.MkdirAll(logDir, 0o700)); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socketFile})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	log, err := os.Create(logDir + "/stack.log")
	if err != nil {
		return err
	}
	defer log.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "serve")
	cmd.Env = append(os.Environ(), "TMPDIR="+data)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = socket, log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

// serve is the supervisor. Its standard input is the socket.
func serve() error {
	listener, err := net.FileListener(os.Stdin)
	if err != nil {
		return err
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM, syscall.SIGINT)
	go func() {
		<-terminated
		_ = listener.Close()
	}()
	var s supervisor
	for {
		conn, err := listener.Accept()
		if err != nil {
			return s.stop()
		}
		var command string
		_ = json.NewDecoder(conn).Decode(&command) // A caller that hung up gets no answer.
		a := s.obey(command)
		if s.stack == nil {
			_ = os.Remove(socketFile)
		}
		_ = json.NewEncoder(conn).Encode(a)
		_ = conn.Close()
		if s.stack == nil {
			return nil
		}
	}
}

type supervisor struct{ stack *localStack }

func (s *supervisor) obey(command string) answer {
	var text string
	var err error
	switch {
	case command == "down":
		text, err = "The local stack has stopped.", s.stop()
	case command == "up" && s.stack == nil:
		text, err = "The local stack is up."+usage, s.start()
	case command == "up":
		text, err = s.revive()
		text += " To run rebuilt programs: make down up" + usage
	}
	if err != nil {
		return answer{Error: err.Error()}
	}
	return answer{Text: text}
}

const usage = `
  . ` + envFile + `      sets up kubectl, helm and zklease in this shell
  sidecars          localhost:7070 (pod-a) and localhost:7080 (pod-b), in the namespace default
  logs              ` + logDir + `
  make down         stops it and discards its locks`

func (s *supervisor) start() (err error) {
	if s.stack, err = startLocalStack(sidecarAddrs); err != nil {
		return err
	}
	errs := []error{os.WriteFile(envFile, []byte(s.stack.exports()), 0o600)}
	for name, process := range s.stack.processes() {
		// A hard link outlives the stack.
		errs = append(errs, os.Link(process.Log, filepath.Join(logDir, name+".log")))
	}
	return errors.Join(errs...)
}

// revive starts again whatever has been killed, and says what that was.
func (s *supervisor) revive() (string, error) {
	var killed []string
	var errs []error
	for name, process := range s.stack.processes() {
		if !process.Running() {
			killed = append(killed, name)
		}
		errs = append(errs, process.Start())
	}
	if len(killed) == 0 {
		return "The local stack was already up.", errors.Join(errs...)
	}
	slices.Sort(killed)
	return "Restarted " + strings.Join(killed, ", ") + ".", errors.Join(errs...)
}

func (s *supervisor) stop() error {
	if s.stack == nil {
		return nil
	}
	err := s.stack.close()
	s.stack = nil
	return errors.Join(err, os.RemoveAll(envFile), os.RemoveAll(dataDir))
}

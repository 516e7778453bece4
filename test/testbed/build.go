package testbed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// built maps a program's name to the path of its binary.
var built sync.Map

// Build compiles cmd/<name>, once a process, and returns the binary's path. It uses the race
// detector if this process does.
func Build(name string) (string, error) {
	once, _ := built.LoadOrStore(name, sync.OnceValues(func() (string, error) { return build(name) }))
	return once.(func() (string, error))()
}

// BuildReleased compiles the last release from git history. It returns the directories of its source and of its programs.
func BuildReleased() (source, bin string, err error) {
	root, err := Root()
	if err != nil {
		return "", "", err
	}
	var complaint strings.Builder
	unpack := exec.Command(filepath.Join(root, "hack", "released.sh"))
	unpack.Stderr = &complaint
	output, err := unpack.Output()
	if err != nil {
		return "", "", fmt.Errorf("%s(%w)", &complaint, err)
	}
	source = strings.TrimSpace(string(output))
	_, sidecarErr := buildFrom(source, "zklease")
	operator, err := buildFrom(source, "zklease-operator")
	return source, filepath.Dir(operator), errors.Join(sidecarErr, err)
}

func build(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	if err := listSources(root); err != nil {
		return "", err
	}
	return buildFrom(root, name)
}

func buildFrom(root, name string) (string, error) {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})

	// All packages' tests share the binary, which Go links again only when it is stale. The
	// directory is outside the checkout, or writing to it would void Go's cached test results.
	cache, err := Tool("")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "programs", root, map[bool]string{false: "plain", true: "race"}[race])
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	binary := filepath.Join(dir, name)
	lock, err := os.Create(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", race), "-o", binary, "./cmd/"+name)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, output)
	}
	return binary, nil
}

// listSources opens the programs' directories. Go notes what a test opens, and so does not answer
// from its cache after the programs have changed.
func listSources(root string) error {
	for _, dir := range []string{"api", "cmd", "controllers", "internal", "sidecar"} {
		err := filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err })
		if err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return nil
}

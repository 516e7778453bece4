package testbed

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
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

func build(name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	if err := listSources(root); err != nil {
		return "", err
	}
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

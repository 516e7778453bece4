// Package testbed runs the real parts that zklease works with, on loopback, for tests, benchmarks
// and the local stack. Package kube, below it, adds Kubernetes, so that tests which need only
// ZooKeeper do not link a Kubernetes client.
//
// Start functions return an error and suit TestMain and programs. Their New twins take a test,
// fail it on an error, and clean up after it.
package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Tool returns the path of a file that hack/tools.sh keeps in its cache, such as "bin/kubectl".
func Tool(name string) (string, error) {
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	path := filepath.Join(cache, "zklease", name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("a tool is missing, run make tools: %w", err)
	}
	return path, nil
}

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "testbed")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a zklease checkout")
}

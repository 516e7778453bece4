package dev

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/zklease/zklease/internal/lock"
)

const (
	apiVersion = "zklease.dev/v1alpha1"
	kind       = "DistributedLock"
	maxPermits = 10_000
)

// manifest is a DistributedLock. The API's own type would link all of apimachinery into the sidecar.
type manifest struct {
	Metadata struct{ Name, Namespace string }
	Spec     struct {
		Type       lock.Type
		Permits    any
		Keyed      bool
		SharedWith []string `yaml:"sharedWith"`
		Fairness   string
		// These say where a lock is stored, and change nothing in memory.
		Path, Access, Backend string
		Unknown               map[string]any `yaml:",inline"`
	}
	Unknown map[string]any `yaml:",inline"`
}

// declaration is a valid manifest. Its namespace may be empty.
type declaration struct {
	lock.Definition
	sharedWith []string
}

// readSource reads a file, the manifests of a directory, or "-" for standard input.
func readSource(source string) ([]declaration, error) {
	if entries, err := os.ReadDir(source); err == nil {
		var all []declaration
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
				found, err := readSource(filepath.Join(source, entry.Name()))
				if err != nil {
					return nil, err
				}
				all = append(all, found...)
			}
		}
		return all, nil
	}
	read := os.ReadFile
	if source == "-" {
		read = func(string) ([]byte, error) { return io.ReadAll(os.Stdin) }
	}
	text, err := read(source)
	if err != nil {
		return nil, err
	}
	found, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return found, nil
}

func parse(text []byte) (all []declaration, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		if all, err = collect(all, document.Content[0]); err != nil {
			return nil, err
		}
	}
}

// collect passes over other kinds of object, so that an app's whole deployment can be given.
func collect(all []declaration, object *yaml.Node) (_ []declaration, err error) {
	var header struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Items      []yaml.Node
	}
	if object.Decode(&header) != nil {
		return nil, fmt.Errorf("line %d: this is not a Kubernetes object", object.Line)
	}
	switch {
	case header.Kind == "List" || header.Kind == kind+"List":
		for i := range header.Items {
			if all, err = collect(all, &header.Items[i]); err != nil {
				return nil, err
			}
		}
		return all, nil
	case header.Kind != kind && !strings.HasPrefix(header.APIVersion, "zklease.dev"):
		return all, nil
	case header.Kind != kind || header.APIVersion != apiVersion:
		return nil, fmt.Errorf("line %d: a lock has apiVersion: %s and kind: %s", object.Line, apiVersion, kind)
	}
	var m manifest
	if err := object.Decode(&m); err != nil {
		return nil, err
	}
	if err := m.validate(); err != nil {
		return nil, fmt.Errorf("line %d: lock %q: %w", object.Line, m.Metadata.Name, err)
	}
	permits, _ := m.Spec.Permits.(int)
	return append(all, declaration{lock.Definition{
		Ref:  lock.Ref{Namespace: m.Metadata.Namespace, Name: m.Metadata.Name},
		Type: cmp.Or(m.Spec.Type, lock.Mutex), Permits: permits, Keyed: m.Spec.Keyed, Strict: m.Spec.Fairness == "Strict",
	}, m.Spec.SharedWith}), nil
}

// validate refuses what a cluster would, as far as it bears on a lock in memory.
func (m *manifest) validate() error {
	spec := m.Spec
	for _, known := range []string{"apiVersion", "kind", "status"} {
		delete(m.Unknown, known)
	}
	permits, whole := spec.Permits.(int)
	namespaces := append([]string{cmp.Or(m.Metadata.Namespace, "default")}, spec.SharedWith...)
	switch {
	case len(m.Unknown) > 0:
		return fmt.Errorf("unknown field %s: a lock's settings go under spec", slices.Sorted(maps.Keys(m.Unknown))[0])
	case len(spec.Unknown) > 0:
		return fmt.Errorf("unknown field spec.%s", slices.Sorted(maps.Keys(spec.Unknown))[0])
	case !lock.IsLockName(m.Metadata.Name):
		return errors.New("metadata.name must be lower-case letters, digits, - and dots")
	case slices.ContainsFunc(namespaces, func(name string) bool { return !lock.IsNamespace(name) }):
		return errors.New("metadata.namespace and spec.sharedWith take the names of namespaces")
	case spec.Type == lock.Semaphore && (!whole || permits < 0 || permits > maxPermits):
		return fmt.Errorf("a Semaphore needs spec.permits, a whole number from 0 to %d", maxPermits)
	case spec.Backend == "Redis" && (spec.Type == lock.Semaphore || spec.Type == lock.ReadWrite):
		return errors.New("a Redis lock must be a Mutex or a ReentrantMutex: remove spec.backend")
	}
	err := cmp.Or(
		oneOf("type", spec.Type, lock.Mutex, lock.ReentrantMutex, lock.ReadWrite, lock.Semaphore),
		oneOf("fairness", spec.Fairness, "Batched", "Strict"),
		oneOf("access", spec.Access, "Namespace", "Open"),
		oneOf("backend", spec.Backend, "ZooKeeper", "Redis"))
	if err == nil && spec.Type != lock.Semaphore && spec.Permits != nil {
		return errors.New("only a Semaphore has permits: set spec.type to Semaphore, or remove spec.permits")
	}
	return err
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("spec.%s is %q: give one of %v", field, value, allowed)
}

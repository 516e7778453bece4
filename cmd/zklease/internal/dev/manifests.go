package dev

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubejson "sigs.k8s.io/json"

	"github.com/zklease/zklease/internal/lock"
)

const (
	apiVersion = "zklease.dev/v1alpha1"
	kind       = "DistributedLock"
	maxPermits = 10_000
	maxPath    = 512
	maxShared  = 64
	// unchecked are the fields of metadata that programs write.
	unchecked = "uid resourceVersion generation generateName selfLink creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences managedFields"
)

var (
	labelText = regexp.MustCompile(`^([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?$`)
	badPath   = regexp.MustCompile(`^([^/]|$)|/\.{0,2}(/|$)|[\x00-\x1f\x7f-\x9f\x{e000}-\x{f8ff}\x{fff0}-\x{10ffff}]`)
)

// manifest is a DistributedLock. The API's own type would link all of apimachinery into the sidecar.
type manifest struct {
	Metadata struct {
		Name        string            `json:"name"`
		Namespace   string            `json:"namespace"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
		Finalizers  []string          `json:"finalizers"`
	} `json:"metadata"`
	Spec struct {
		Type       lock.Type `json:"type"`
		Permits    any       `json:"permits"`
		Keyed      bool      `json:"keyed"`
		SharedWith []string  `json:"sharedWith"`
		Fairness   string    `json:"fairness"`
		Path       *string   `json:"path"`
		Access     string    `json:"access"`
		Backend    string    `json:"backend"`
	} `json:"spec"`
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
		retag(&document, false)
		if all, err = collect(all, document.Content[0]); err != nil {
			return nil, err
		}
	}
}

// retag reads scalars as Kubernetes does: keys and dates are text, and a bare yes or off is a boolean.
func retag(node *yaml.Node, isKey bool) {
	var truth bool
	if isKey && node.Tag != "!!merge" || node.Tag == "!!timestamp" {
		node.Tag = "!!str"
	} else if node.Tag == "!!str" && node.Style == 0 && node.Decode(&truth) == nil {
		node.Tag, node.Value = "!!bool", strconv.FormatBool(truth)
	}
	for i, child := range node.Content {
		retag(child, node.Kind == yaml.MappingNode && i%2 == 0)
	}
}

// collect passes over other kinds of object, so that an app's whole deployment can be given.
func collect(all []declaration, object *yaml.Node) (_ []declaration, err error) {
	var header struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Items      []yaml.Node
	}
	if err := object.Decode(&header); err != nil && strings.Contains(err.Error(), "already defined") {
		return nil, fmt.Errorf("put --- between two objects, and give each field once: %w", err)
	} else if err != nil {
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
	if err := cmp.Or(m.decode(object), m.validate()); err != nil {
		return nil, fmt.Errorf("line %d: lock %q: %w", object.Line, m.Metadata.Name, err)
	}
	permits, _ := m.Spec.Permits.(int64)
	return append(all, declaration{lock.Definition{
		Ref:  lock.Ref{Namespace: m.Metadata.Namespace, Name: m.Metadata.Name},
		Type: m.Spec.Type, Permits: int(permits), Keyed: m.Spec.Keyed, Strict: m.Spec.Fairness == "Strict",
	}, m.Spec.SharedWith}), nil
}

// decode uses the API server's own decoder, which minds the case of fields and the types of values.
func (m *manifest) decode(object *yaml.Node) error {
	var fields map[string]any
	if err := object.Decode(&fields); err != nil {
		return err
	}
	metadata, _ := fields["metadata"].(map[string]any)
	maps.DeleteFunc(metadata, func(name string, _ any) bool { return slices.Contains(strings.Fields(unchecked), name) })
	maps.DeleteFunc(fields, func(name string, _ any) bool { return name == "apiVersion" || name == "kind" || name == "status" })
	text, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	m.Spec.Type, m.Spec.Fairness, m.Spec.Access, m.Spec.Backend = lock.Mutex, "Batched", "Namespace", "ZooKeeper"
	unknown, err := kubejson.UnmarshalStrict(text, m)
	if len(unknown) > 0 {
		return fmt.Errorf("%w: check its spelling and indentation. A lock's settings go under spec", unknown[0])
	}
	return err
}

// validate refuses what a cluster would. A test holds the two to the same verdicts.
func (m *manifest) validate() error {
	metadata, spec := m.Metadata, m.Spec
	permits, whole := spec.Permits.(int64)
	namespaces := append([]string{cmp.Or(metadata.Namespace, "default")}, spec.SharedWith...)
	keys := slices.AppendSeq(metadata.Finalizers, maps.Keys(metadata.Labels))
	for key := range metadata.Annotations {
		keys = append(keys, strings.ToLower(key))
	}
	switch {
	case !lock.IsLockName(metadata.Name):
		return errors.New("metadata.name must be lower-case letters, digits, - and dots")
	case !every(keys, isQualified) || !every(slices.Collect(maps.Values(metadata.Labels)), labelText.MatchString):
		return errors.New("metadata has a label, an annotation's key or a finalizer that Kubernetes refuses: use up to 63 letters, digits, -, _ and dots")
	case !every(namespaces, lock.IsNamespace):
		return errors.New("metadata.namespace and spec.sharedWith take the names of namespaces")
	case len(spec.SharedWith) > maxShared || len(slices.Compact(slices.Sorted(slices.Values(spec.SharedWith)))) < len(spec.SharedWith):
		return fmt.Errorf("spec.sharedWith takes at most %d namespaces, each once", maxShared)
	case spec.Path != nil && (badPath.MatchString(*spec.Path) || len([]rune(*spec.Path)) > maxPath):
		return fmt.Errorf("write spec.path like /curator/lock, in at most %d characters that ZooKeeper allows", maxPath)
	case spec.Type == lock.Semaphore && (!whole || permits < 0 || permits > maxPermits):
		return fmt.Errorf("a Semaphore needs spec.permits, a whole number from 0 to %d", maxPermits)
	case spec.Backend == "Redis" && (spec.Type == lock.Semaphore || spec.Type == lock.ReadWrite || spec.Path != nil || spec.Access == "Open"):
		return errors.New("a Redis lock must be a Mutex or a ReentrantMutex, without path or access: Open. Remove spec.backend")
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

func isQualified(key string) bool {
	if domain, name, found := strings.Cut(key, "/"); found && lock.IsLockName(domain) {
		key = name
	}
	return key != "" && labelText.MatchString(key)
}

func every(texts []string, valid func(string) bool) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !valid(text) })
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("spec.%s is %q: give one of %v", field, value, allowed)
}

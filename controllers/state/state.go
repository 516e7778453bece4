// Package state is what the operator keeps in Kubernetes Secrets: its master
// key, what it must remember if ZooKeeper forgets, and each namespace's credentials.
package state

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=secrets,resourceNames=zklease-state,verbs=get;update

// SecretName is the Secret in the operator's namespace. Nothing owns it, so it survives an uninstall.
const SecretName = "zklease-state"

const minKeyLength = 16

// ErrKeyChanged means that the Secret no longer holds the key that this process started with.
var ErrKeyChanged = errors.New("the key in Secret " + SecretName + " has changed")

// Record is the part of the Secret that changes.
type Record struct {
	// Leader identifies the operator process that was elected last.
	Leader string
	// Tree is the identity of the ZooKeeper tree that the rest describes.
	Tree         string
	TokenOffset  int64
	HighestEpoch int64
	// LongestSession is the longest session that ZooKeeper has been seen to grant.
	LongestSession time.Duration
}

// Store reads and writes the Secrets.
type Store struct {
	// Key is the master key, from which all ZooKeeper credentials derive.
	Key []byte

	client    client.Client
	namespace string
	// last is what to write if someone has deleted the Secret.
	last Record
}

// Load reads the Secret, or makes it with a new key. The client must not cache Secrets.
func Load(ctx context.Context, kube client.Client, namespace string) (*Store, error) {
	s := &Store{client: kube, namespace: namespace}
	_, err := s.Update(ctx, func(*Record) error { return nil })
	return s, err
}

// Update applies a change to the record as it is now. It is not safe for concurrent use.
func (s *Store) Update(ctx context.Context, change func(*Record) error) (Record, error) {
	var (
		key    []byte
		record Record
	)
	err := s.write(ctx, s.namespace, SecretName, func(secret *corev1.Secret) (err error) {
		key, record = s.Key, s.last
		switch {
		case secret.ResourceVersion != "":
			key = secret.Data["key"]
			if record, err = decode(secret.Data); err != nil {
				return err
			}
		case key == nil:
			key = []byte(rand.Text() + rand.Text())
		}
		if s.Key != nil && !bytes.Equal(key, s.Key) {
			return ErrKeyChanged
		}
		if len(key) < minKeyLength {
			return fmt.Errorf("its key must have at least %d bytes", minKeyLength)
		}
		if err := change(&record); err != nil {
			return err
		}
		secret.Data = record.encode(key)
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	if s.Key == nil {
		s.Key = key
	}
	s.last = record
	return record, nil
}

// write creates or updates a Secret, again if another replica got in between.
func (s *Store) write(ctx context.Context, namespace, name string, fill func(*corev1.Secret) error) error {
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, raced, func() error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		_, err := controllerutil.CreateOrUpdate(ctx, s.client, secret, func() error {
			metav1.SetMetaDataLabel(&secret.ObjectMeta, "app.kubernetes.io/managed-by", "zklease-operator")
			return fill(secret)
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("secret %s/%s: %w", namespace, name, err)
	}
	return nil
}

func (r Record) encode(key []byte) map[string][]byte {
	return map[string][]byte{
		"key":              key,
		"leader":           []byte(r.Leader),
		"tree":             []byte(r.Tree),
		"tokenOffset":      strconv.AppendInt(nil, r.TokenOffset, 10),
		"highestEpoch":     strconv.AppendInt(nil, r.HighestEpoch, 10),
		"longestSessionMs": strconv.AppendInt(nil, r.LongestSession.Milliseconds(), 10),
	}
}

func decode(data map[string][]byte) (Record, error) {
	var errs []error
	text := func(name string) string { return strings.TrimSpace(string(data[name])) }
	number := func(name string) int64 {
		value, err := strconv.ParseUint(text(name), 10, 31)
		if err != nil && text(name) != "" {
			errs = append(errs, fmt.Errorf("%s is %q, which is not a whole number below 2^31", name, text(name)))
		}
		return int64(value)
	}
	record := Record{
		Leader:         text("leader"),
		Tree:           text("tree"),
		TokenOffset:    number("tokenOffset"),
		HighestEpoch:   number("highestEpoch"),
		LongestSession: time.Duration(number("longestSessionMs")) * time.Millisecond,
	}
	return record, errors.Join(errs...)
}

package zksession

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zklease/zklease/internal/timing"
)

// Keeper keeps one session open, and replaces it when it ends.
type Keeper struct {
	config Config

	mu sync.Mutex
	// session is the newest one, which may still be opening.
	session *Session
	open    bool
	// openErr is why the last session could not be opened.
	openErr error
	changed chan struct{}
}

// NewKeeper checks the configuration. Nothing is dialed before Run.
func NewKeeper(config Config) (*Keeper, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	return &Keeper{config: config, session: newSession(config), changed: make(chan struct{})}, nil
}

// Run opens sessions until ctx ends, and then closes the last.
func (k *Keeper) Run(ctx context.Context) {
	delay := backoff.NewExponentialBackOff()
	delay.InitialInterval, delay.MaxInterval = 100*time.Millisecond, 10*time.Second
	delay.Reset()
	for session := k.session; ; session = newSession(k.config) {
		k.publish(session, false, k.openErr)
		log := session.config.Log
		if err := k.openSession(ctx, session); err == nil {
			delay.Reset()
			log.Info("connected to ZooKeeper", "session", fmt.Sprintf("%#x", session.ID()), "timeout", session.Timeout())
			select {
			case <-session.ctx.Done():
				log.Warn("lost the ZooKeeper session", "error", context.Cause(session.ctx))
				continue
			case <-ctx.Done():
				session.Close()
				return
			}
		} else if ctx.Err() == nil {
			log.Error("cannot open a ZooKeeper session", "error", err)
		}
		if !timing.Pause(ctx, delay.NextBackOff()) {
			return
		}
	}
}

// openSession gives up after a session timeout, so that a lasting failure is logged.
func (k *Keeper) openSession(ctx context.Context, session *Session) error {
	ctx, cancel := context.WithTimeout(ctx, k.config.Timeout)
	defer cancel()
	err := session.open(ctx)
	k.publish(session, err == nil, err)
	return err
}

func (k *Keeper) publish(session *Session, open bool, openErr error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.session, k.open, k.openErr = session, open, openErr
	close(k.changed)
	k.changed = make(chan struct{})
}

// Current returns the session if it is connected now, or else the reason.
func (k *Keeper) Current() (*Session, error) {
	k.mu.Lock()
	session, open, err := k.session, k.open, k.openErr
	k.mu.Unlock()
	if err == nil {
		err = session.Unreachable()
	}
	if err == nil && !open {
		err = errConnecting
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach ZooKeeper at %s: %w", k.config.Connect, err)
	}
	return session, nil
}

// Await returns a connected session. If ctx ends first, it fails as Current does.
func (k *Keeper) Await(ctx context.Context) (*Session, error) {
	for {
		k.mu.Lock()
		session, open, changed := k.session, k.open, k.changed
		k.mu.Unlock()
		if open && session.AwaitConnection(ctx) == nil {
			return session, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return k.Current()
		}
	}
}

package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Definition is a lock as it is declared.
type Definition struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// Type is Mutex, ReentrantMutex, ReadWrite or Semaphore.
	Type string `json:"type"`
	// Permits is nil unless the lock is a Semaphore.
	Permits  *int `json:"permits,omitempty"`
	Keyed    bool `json:"keyed"`
	Deleting bool `json:"deleting,omitempty"`
	// NotReady is the reason in the Ready condition of a lock that admits no newcomers.
	NotReady string `json:"notReady,omitempty"`
}

// Status is a sample of who holds a lock and who waits, each oldest first.
type Status struct {
	Definition
	// Held counts the permits in use on a Semaphore, and the holders of any other lock.
	Held    int `json:"held"`
	Waiting int `json:"waiting"`
	// Approximate means that the lock is too large to read whole, so the counts are estimates.
	Approximate bool `json:"approximate,omitempty"`
	// Holders and Waiters have at most 1,000 each.
	Holders []Occupant `json:"holders"`
	Waiters []Occupant `json:"waiters"`
}

// Occupant is a holder or a waiter.
type Occupant struct {
	// Namespace and Pod are empty for a foreign client, such as Curator.
	Namespace string    `json:"namespace,omitempty"`
	Pod       string    `json:"pod,omitempty"`
	Owner     string    `json:"owner,omitempty"`
	Key       string    `json:"key,omitempty"`
	Mode      Mode      `json:"mode,omitempty"`
	Permits   int       `json:"permits,omitempty"`
	Since     time.Time `json:"since"`
}

// Status looks at a lock. On a keyed lock, no Key means every key. Mode and Permits play no part.
func (c *Client) Status(ctx context.Context, lock Lock) (status Status, err error) {
	query := url.Values{}
	if lock.Key != "" {
		query.Set("key", lock.Key)
	}
	if lock.Namespace != "" {
		query.Set("namespace", lock.Namespace)
	}
	err = c.call(ctx, http.MethodGet, "/v1/locks/"+segment(lock.Name)+"?"+query.Encode(), &status)
	return status, err
}

// Locks lists the locks of the pod's namespace.
func (c *Client) Locks(ctx context.Context) ([]Definition, error) {
	var answer struct{ Locks []Definition }
	err := c.call(ctx, http.MethodGet, "/v1/locks", &answer)
	return answer.Locks, err
}

// Leases lists the leases that the pod holds, oldest first. It works while the store is out of reach.
func (c *Client) Leases(ctx context.Context) ([]Grant, error) {
	grants, _, err := c.leases(ctx)
	return grants, err
}

// Holds reports whether the pod has a lease on a lock, with its Key and Mode if they are set, and at least its Permits.
// It works while the store is out of reach.
func (c *Client) Holds(ctx context.Context, lock Lock) (bool, error) {
	grants, own, err := c.leases(ctx)
	return slices.ContainsFunc(grants, func(grant Grant) bool {
		return slices.ContainsFunc(grant.Locks, func(held Locked) bool {
			// The first release does not tell its namespace, so there any will do.
			return held.Name == lock.Name && strings.EqualFold(held.Namespace, cmp.Or(lock.Namespace, own, held.Namespace)) &&
				held.Key == cmp.Or(lock.Key, held.Key) && strings.EqualFold(string(held.Mode), string(cmp.Or(lock.Mode, held.Mode))) &&
				held.Permits >= lock.Permits
		})
	}), err
}

func (c *Client) leases(ctx context.Context) (_ []Grant, namespace string, _ error) {
	var answer struct {
		Namespace string
		Leases    []struct {
			Grant
			// A lease that was asked for by name has its one lock here.
			Locked
			LockName string `json:"lock"`
		}
	}
	err := c.call(ctx, http.MethodGet, "/v1/leases", &answer)
	grants := make([]Grant, len(answer.Leases))
	for i, lease := range answer.Leases {
		if grants[i] = lease.Grant; len(lease.Locks) == 0 {
			lease.Name = lease.LockName
			grants[i].Locks = []Locked{lease.Locked}
		}
	}
	return grants, answer.Namespace, err
}

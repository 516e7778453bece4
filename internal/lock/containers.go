package lock

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Container is what the kubelet's word proves about one container, by the clock
// of its node, which is also the sidecar's. A zero time proves nothing.
type Container struct {
	Name string `json:"name"`
	// From and Until bound when it can have asked for a lease.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// What it asked for before DeadBefore, it asked for in a run that has crashed or been restarted.
	// From then until DoubtBefore, there is no telling that run from the next.
	DeadBefore  time.Time `json:"deadBefore,omitzero"`
	DoubtBefore time.Time `json:"doubtBefore,omitzero"`
	// HandsOn is set on an init container that has succeeded: its leases are the pod's.
	HandsOn bool `json:"bequeaths,omitempty"`
}

// Containers are those of a pod that can call its sidecar.
type Containers []Container

// Verdict is what a pod's containers say about one of its leases.
type Verdict struct {
	// Dead means that no process that could hold the lease is left.
	Dead bool
	// Why is empty if there is no reason to doubt that the holder lives.
	Why string
}

// Judge alone decides whether a holder is dead: for the sidecar, which frees its lease, and for the operator, which
// reports that. A caller that names none of the pod's containers can have been in any.
func (c Containers) Judge(caller Caller) Verdict {
	if caller.Hold {
		// Its connection is better evidence than the kubelet's.
		return Verdict{}
	}
	asked := cmp.Or(caller.Asked, caller.Since)
	if i := slices.IndexFunc(c, func(container Container) bool { return container.Name == caller.Container }); i >= 0 {
		c = c[i : i+1]
	}
	var crashed, doubtful, finished, living string
	for _, container := range c {
		switch {
		case asked.Before(container.From), !container.Until.IsZero() && !asked.Before(container.Until):
		case asked.Before(container.DeadBefore):
			crashed = container.Name
		case asked.Before(container.DoubtBefore):
			doubtful = container.Name
		case !container.Until.IsZero() && !container.HandsOn:
			finished = container.Name
		default:
			living = container.Name
		}
	}
	switch {
	case doubtful != "":
		return Verdict{Why: fmt.Sprintf("container %s ended within a second of asking, so the lease may be its next run's", doubtful)}
	case crashed != "" && living != "":
		return Verdict{Why: fmt.Sprintf("container %s has ended, but the lease names no container and may be %s's", crashed, living)}
	case crashed != "":
		return Verdict{Dead: true, Why: fmt.Sprintf("container %s has ended", crashed)}
	case finished != "" && living == "":
		return Verdict{Why: fmt.Sprintf("container %s completed without releasing it", finished)}
	}
	return Verdict{}
}

// Package zkformat is the format of everything that zklease keeps in ZooKeeper,
// for the operator and the sidecar alike:
//
//	/zklease
//	  serving                         exists once every declared lock is published
//	  namespaces/<namespace>
//	    definitions/<lock>            a Published, which only the operator writes
//	      <stamp>                     exists while that revision is current
//	    locks/<lock>                  the lock's path, unless it declares another
//	    mailboxes/<pod uid>.<session> a Mail, from the operator to the sidecar that made the node
//
// Under a lock's path are only lock nodes, in Curator's layout. A keyed lock has
// that layout once for each key in use, at <path>/<escaped key>.
package zkformat

import (
	"github.com/zklease/zklease/internal/lock"
)

// The fixed nodes.
const (
	Root = "/zklease"
	// Serving is readable by all. Without it, a missing definition means "not yet" rather than "no such lock".
	Serving    = Root + "/serving"
	Namespaces = Root + "/namespaces"
)

// The children of a semaphore's node.
const (
	GateName   = "locks"
	LeasesName = "leases"
)

// NamespaceDir holds everything of one namespace.
func NamespaceDir(namespace string) string { return Namespaces + "/" + namespace }

// DefinitionsDir holds a namespace's published definitions.
func DefinitionsDir(namespace string) string { return NamespaceDir(namespace) + "/definitions" }

// DefinitionPath is where a lock's definition is published.
func DefinitionPath(ref lock.Ref) string { return DefinitionsDir(ref.Namespace) + "/" + ref.Name }

// LocksDir holds a namespace's locks that declare no path.
func LocksDir(namespace string) string { return NamespaceDir(namespace) + "/locks" }

// DefaultPath is the path of a lock that declares none.
func DefaultPath(ref lock.Ref) string { return LocksDir(ref.Namespace) + "/" + ref.Name }

// Site is where one lock, or one key of a keyed lock, has its nodes.
type Site struct {
	// Base is the lock's path, or the key's node.
	Base string
	// Queue is the parent of the tickets: Base itself, or a semaphore's gate.
	Queue string
	// Leases is the parent of a semaphore's permits, and empty on other types.
	Leases string
}

// Site locates a key. The key is ignored unless the lock is keyed.
func (p *Published) Site(key string) Site {
	base := p.Path
	if p.Keyed {
		base += "/" + lock.EscapeKey(key)
	}
	if p.Type == lock.Semaphore {
		return Site{Base: base, Queue: base + "/" + GateName, Leases: base + "/" + LeasesName}
	}
	return Site{Base: base, Queue: base}
}

// PathBytes is the most that a claim's nodes add to the record with which ZooKeeper ends their session.
func (s Site) PathBytes(chroot string, permits int) int {
	// Each path has four bytes of length before it, and ends in ten digits.
	const overhead = 4 + len("/") + stemLength + 10
	ticket := len(chroot) + len(s.Queue) + overhead + len(KindWrite)
	if s.Leases == "" {
		return ticket
	}
	ticket += len(GateTicketName("", permits)) - len(KindWrite)
	permit := len(chroot) + len(s.Leases) + overhead + len(PermitName("", true, permits-1))
	if permits > 1 {
		// They may take several writes, and the ticket goes with the last.
		return ticket + permits*permit
	}
	return max(ticket, permits*permit)
}

// Dirs lists the site's lasting nodes, parents first.
func (s Site) Dirs() []string {
	if s.Leases == "" {
		return []string{s.Base}
	}
	return []string{s.Base, s.Queue, s.Leases}
}

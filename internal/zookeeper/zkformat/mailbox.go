package zkformat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
)

// MailboxesDir holds an ephemeral node for each session of a namespace's sidecars.
func MailboxesDir(namespace string) string { return NamespaceDir(namespace) + "/mailboxes" }

// EncodeMailboxACL returns the data of MailboxesDir: the ACL that lets the operator write to a mailbox.
func EncodeMailboxACL(acl []zk.ACL) []byte { return encode(acl) }

// DecodeMailboxACL returns nil until the operator has written one.
func DecodeMailboxACL(data []byte) (acl []zk.ACL) {
	if json.Unmarshal(data, &acl) != nil {
		return nil
	}
	return acl
}

// MailboxPath is the node that a sidecar makes and watches, and the operator writes.
// It ends with the session, as do the leases in ZooKeeper that its mail is about.
func MailboxPath(pod lock.Pod, session int64) string {
	return fmt.Sprintf("%s/%s%x", MailboxesDir(pod.Namespace), addressee(pod), uint64(session))
}

// addressee falls back on the name for a sidecar outside Kubernetes, which has no uid.
func addressee(pod lock.Pod) string { return lock.EscapeKey(cmp.Or(pod.UID, pod.Name)) + "." }

// IsMailboxOf reports whether a child of MailboxesDir belongs to the pod.
func IsMailboxOf(name string, pod lock.Pod) bool { return strings.HasPrefix(name, addressee(pod)) }

// Mail is what the operator has to tell one sidecar. The sidecar decides what follows from it.
type Mail struct {
	Format     int             `json:"format"`
	Containers lock.Containers `json:"containers,omitempty"`
	// ForcedReleases are the latest ones. A sidecar obeys each once.
	ForcedReleases []ForcedRelease `json:"recalls,omitempty"`
}

// ForcedRelease is an admin's order to give up the leases on one lock, or one key.
type ForcedRelease struct {
	ID   string   `json:"id"`
	Lock lock.Ref `json:"lock"`
	Key  string   `json:"key,omitempty"`
	By   string   `json:"by,omitempty"`
}

// Encode returns the data of the mailbox.
func (m Mail) Encode() []byte {
	m.Format = lock.Format
	return encode(m)
}

// DecodeMail takes an empty mailbox, or data in another format, for no mail.
func DecodeMail(data []byte) Mail {
	var mail Mail
	if json.Unmarshal(data, &mail) != nil || mail.Format != lock.Format {
		return Mail{}
	}
	return mail
}

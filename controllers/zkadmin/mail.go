package zkadmin

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// ErrNoMailbox means that the sidecar has not made its mailbox yet, or has lost its session.
var ErrNoMailbox = errors.New("the sidecar has no mailbox in ZooKeeper")

func (t *Tree) keepMailboxes(namespace string) error {
	dir := zkformat.MailboxesDir(namespace)
	if err := t.keep(dir, t.privateBut(zk.PermRead|zk.PermCreate, namespace)); err != nil {
		return err
	}
	want := zkformat.EncodeMailboxACL(t.privateBut(zk.PermRead, namespace))
	have, _, err := t.session.Get(dir)
	if err != nil || bytes.Equal(have, want) {
		return err
	}
	return t.write(zksession.Set(dir, want, zksession.AnyVersion))
}

// TellContainers gives a pod's sidecar the state of its containers.
func (t *Tree) TellContainers(pod lock.Pod, containers lock.Containers) error {
	return t.postToPod(pod, func(mail *zkformat.Mail) { mail.Containers = containers })
}

// ForceRelease orders the sidecar behind a place, which must not be foreign, to give up its leases.
func (t *Tree) ForceRelease(place lock.Place, order zkformat.ForcedRelease) error {
	// The list is only for orders that come faster than the sidecar reads.
	const kept = 64
	add := func(mail *zkformat.Mail) {
		if !slices.Contains(mail.ForcedReleases, order) {
			mail.ForcedReleases = append(mail.ForcedReleases[max(len(mail.ForcedReleases)-kept, 0):], order)
		}
	}
	if place.Session == 0 {
		return t.postToPod(place.Note.Pod, add)
	}
	return t.post(zkformat.MailboxPath(place.Note.Pod, place.Session), add)
}

// postToPod writes to each of a pod's mailboxes. A sidecar that has restarted has two for a while.
func (t *Tree) postToPod(pod lock.Pod, edit func(*zkformat.Mail)) error {
	dir := zkformat.MailboxesDir(pod.Namespace)
	names, _, err := t.session.Children(dir)
	if err := ignore(err, zk.ErrNoNode); err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !zkformat.IsMailboxOf(name, pod) })
	if len(names) == 0 {
		return ErrNoMailbox
	}
	return inParallel(names, func(name string) error { return ignore(t.post(dir+"/"+name, edit), ErrNoMailbox) })
}

func (t *Tree) post(mailbox string, edit func(*zkformat.Mail)) error {
	data, stat, err := t.session.Get(mailbox)
	if err == nil {
		mail := zkformat.DecodeMail(data)
		if edit(&mail); !bytes.Equal(data, mail.Encode()) {
			err = t.write(zksession.Set(mailbox, mail.Encode(), stat.Version))
		}
	}
	if isAny(err, zk.ErrNoNode, zk.ErrNoAuth) {
		return ErrNoMailbox
	}
	return err
}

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

// TellContainers gives a pod's sidecar the state of its containers, and reports whether that was news.
func (t *Tree) TellContainers(pod lock.Pod, containers lock.Containers) (news bool, err error) {
	return t.postTo(pod, func(mail *zkformat.Mail) { mail.Containers = containers })
}

// postTo writes to each of a pod's mailboxes, and reports whether that changed any.
func (t *Tree) postTo(pod lock.Pod, edit func(*zkformat.Mail)) (news bool, err error) {
	dir := zkformat.MailboxesDir(pod.Namespace)
	names, _, err := t.session.Children(dir)
	if err := ignore(err, zk.ErrNoNode); err != nil {
		return false, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !zkformat.IsMailboxOf(name, pod) })
	if len(names) == 0 {
		return false, ErrNoMailbox
	}
	// A sidecar that has restarted has two for a while.
	for _, name := range names {
		changed, err := t.post(dir+"/"+name, edit)
		if err := ignore(err, ErrNoMailbox); err != nil {
			return news, err
		}
		news = news || changed
	}
	return news, nil
}

// Recall orders the sidecar behind a place, which must not be foreign, to give up its leases.
func (t *Tree) Recall(published *zkformat.Published, place lock.Place, recall zkformat.ForcedRelease) error {
	// The list is only for orders that come faster than the sidecar reads.
	const kept = 64
	add := func(mail *zkformat.Mail) {
		if !slices.Contains(mail.ForcedReleases, recall) {
			mail.ForcedReleases = append(mail.ForcedReleases[max(len(mail.ForcedReleases)-kept, 0):], recall)
		}
	}
	if published.Redis != nil {
		// A ticket in Redis belongs to no session.
		_, err := t.postTo(place.Note.Pod, add)
		return err
	}
	_, stat, err := t.session.Get(place.IDs[0])
	if err == nil {
		_, err = t.post(zkformat.MailboxPath(place.Note.Pod, stat.EphemeralOwner), add)
	}
	return err
}

func (t *Tree) post(mailbox string, edit func(*zkformat.Mail)) (changed bool, err error) {
	data, stat, err := t.session.Get(mailbox)
	if err == nil {
		mail := zkformat.DecodeMail(data)
		edit(&mail)
		if changed = !bytes.Equal(data, mail.Encode()); changed {
			err = t.write(zksession.Set(mailbox, mail.Encode(), stat.Version))
		}
	}
	if isAny(err, zk.ErrNoNode, zk.ErrNoAuth) {
		return false, ErrNoMailbox
	}
	return changed, err
}

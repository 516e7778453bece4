package tree

import (
	"bytes"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zksession"
	"github.com/zklease/zklease/internal/zktree"
)

// ErrNoMailbox means that the sidecar has not made its mailbox yet, or has lost its session.
var ErrNoMailbox = errors.New("the sidecar has no mailbox in ZooKeeper")

func (t *Tree) keepMailboxes(namespace string) error {
	dir := zktree.MailboxesDir(namespace)
	if err := t.keep(dir, t.privateBut(zk.PermRead|zk.PermCreate, namespace)); err != nil {
		return err
	}
	want := zktree.EncodeMailboxACL(t.privateBut(zk.PermRead, namespace))
	have, _, err := t.session.Get(dir)
	if err != nil || bytes.Equal(have, want) {
		return err
	}
	return t.write(zksession.Set(dir, want, zksession.AnyVersion))
}

// TellContainers gives a pod's sidecar the state of its containers, and reports whether that was news.
func (t *Tree) TellContainers(pod lock.Pod, containers zktree.Containers) (news bool, err error) {
	return t.postTo(pod, func(mail *zktree.Mail) { mail.Containers = containers })
}

// postTo writes to each of a pod's mailboxes, and reports whether that changed any.
func (t *Tree) postTo(pod lock.Pod, edit func(*zktree.Mail)) (news bool, err error) {
	dir := zktree.MailboxesDir(pod.Namespace)
	names, _, err := t.session.Children(dir)
	if err := ignore(err, zk.ErrNoNode); err != nil {
		return false, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !zktree.IsMailboxOf(name, pod) })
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

// Recall orders the sidecar behind an entry, which must not be foreign, to give up its leases.
func (t *Tree) Recall(published *zktree.Published, entry zktree.Entry, recall zktree.Recall) error {
	// The list is only for orders that come faster than the sidecar reads.
	const kept = 64
	add := func(mail *zktree.Mail) {
		if !slices.Contains(mail.Recalls, recall) {
			mail.Recalls = append(mail.Recalls[max(len(mail.Recalls)-kept, 0):], recall)
		}
	}
	if published.Redis != nil {
		// A ticket in Redis belongs to no session.
		_, err := t.postTo(entry.Note.Pod, add)
		return err
	}
	_, stat, err := t.session.Get(entry.Paths[0])
	if err == nil {
		_, err = t.post(zktree.MailboxPath(entry.Note.Pod, stat.EphemeralOwner), add)
	}
	return err
}

func (t *Tree) post(mailbox string, edit func(*zktree.Mail)) (changed bool, err error) {
	data, stat, err := t.session.Get(mailbox)
	if err == nil {
		mail := zktree.DecodeMail(data)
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

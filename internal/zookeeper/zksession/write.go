package zksession

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"
)

// AnyVersion makes an operation unconditional.
const AnyVersion = -1

// Op is one step of a write. Make it with Create, Join, Delete, Set or Check.
type Op struct {
	kind    opKind
	path    string
	data    []byte
	acl     []zk.ACL
	flags   int32
	version int32
	joins   bool
}

type opKind int

const (
	opCreate opKind = iota
	opDelete
	opSet
	opCheck
)

// Create makes a node. The flags are zk.FlagEphemeral and zk.FlagSequence.
func Create(path string, data []byte, acl []zk.ACL, flags int32) Op {
	return Op{kind: opCreate, path: path, data: data, acl: acl, flags: flags}
}

// Join makes an ephemeral, sequential node. No Join of another write under that parent has the same zxid.
func Join(path string, data []byte, acl []zk.ACL) Op {
	op := Create(path, data, acl, zk.FlagEphemeral|zk.FlagSequence)
	op.joins = true
	return op
}

// Delete removes a node that has no children.
func Delete(path string, version int32) Op { return Op{kind: opDelete, path: path, version: version} }

// Set replaces a node's data. Its result has the write's zxid and the node's child count.
func Set(path string, data []byte, version int32) Op {
	return Op{kind: opSet, path: path, data: data, version: version}
}

// Check fails the write unless the node exists with that version.
func Check(path string, version int32) Op { return Op{kind: opCheck, path: path, version: version} }

// Size is at least the number of bytes that the operation takes in a request, less the chroot.
func (o Op) Size() int {
	size := 32 + len(o.path) + len(o.data)
	for _, entry := range o.acl {
		size += 12 + len(entry.Scheme) + len(entry.ID)
	}
	return size
}

// Result is the outcome of one Op: the Path of a Create, or the Stat of a Set.
type Result struct {
	Path string
	Stat *zk.Stat
}

// OpError says which operation a server refused. It wraps the client's error, such as zk.ErrNoNode.
type OpError struct {
	Index int
	Path  string
	Err   error
}

func (e *OpError) Error() string { return fmt.Sprintf("%s: %v", e.Path, e.Err) }
func (e *OpError) Unwrap() error { return e.Err }

// Write applies all of the operations or none. It fails with an *OpError if one
// was refused, with ErrUnknownOutcome, or with ErrEnded.
func (s *Session) Write(ops ...Op) ([]Result, error) {
	return s.writes.write(ops)
}

// WriteSurely repeats a write until a server answers it. The answer may be a
// refusal that an earlier attempt caused, which repeated reports.
func (s *Session) WriteSurely(ops ...Op) (results []Result, repeated bool, err error) {
	for {
		results, err = s.Write(ops...)
		if !errors.Is(err, ErrUnknownOutcome) {
			return results, repeated, err
		}
		repeated = true
	}
}

// SetACL replaces a node's ACL.
func (s *Session) SetACL(path string, acl []zk.ACL, version int32) error {
	return s.send(func() error {
		_, err := s.conn.SetACL(s.absolute(path), acl, version)
		return err
	})
}

// Ensure makes an empty node, and those above it that are missing, unless it
// exists. It starts from the deepest, because creating a node that exists needs
// rights on its parent. The guards go before each write.
func (s *Session) Ensure(node string, acl, ancestorACL []zk.ACL, guards ...Op) error {
	for {
		_, _, err := s.WriteSurely(append(slices.Clip(guards), Create(node, nil, acl, 0))...)
		switch {
		case errors.Is(err, zk.ErrNodeExists):
			return nil
		case !errors.Is(err, zk.ErrNoNode):
			return err
		case node == "/":
			return fmt.Errorf("the node above the chroot %s does not exist: %w", s.chroot, err)
		}
		if err := s.Ensure(path.Dir(node), ancestorACL, ancestorACL, guards...); err != nil {
			return err
		}
	}
}

// commit sends operations as one multi.
func (s *Session) commit(ops []Op) ([]Result, error) {
	requests := make([]any, len(ops))
	for i, op := range ops {
		requests[i] = op.request(s.absolute(op.path))
	}
	var responses []zk.MultiResponse
	err := s.send(func() error {
		return s.quorumWrite(func() (err error) {
			responses, err = s.conn.Multi(requests...)
			return err
		})
	})
	if errors.Is(err, ErrUnknownOutcome) || errors.Is(err, ErrEnded) {
		return nil, err
	}
	results := make([]Result, len(responses))
	for i, response := range responses {
		if response.Error != nil {
			return nil, &OpError{Index: i, Path: ops[i].path, Err: response.Error}
		}
		results[i] = Result{Path: strings.TrimPrefix(response.String, s.chroot), Stat: response.Stat}
	}
	return results, err
}

func (o Op) request(path string) any {
	data := o.data
	if data == nil {
		// Java clients are handed a null for nil, and some fail on it.
		data = []byte{}
	}
	switch o.kind {
	case opCreate:
		return &zk.CreateRequest{Path: path, Data: data, Acl: o.acl, Flags: o.flags}
	case opDelete:
		return &zk.DeleteRequest{Path: path, Version: o.version}
	case opSet:
		return &zk.SetDataRequest{Path: path, Data: data, Version: o.version}
	default:
		return &zk.CheckVersionRequest{Path: path, Version: o.version}
	}
}

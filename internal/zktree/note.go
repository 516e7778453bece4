package zktree

import (
	"encoding/json"

	"github.com/zklease/zklease/internal/lock"
)

// Note is the data of a lock node that a sidecar made. No grant depends on it.
// Of several permits taken at once, only the first node has one.
type Note struct {
	Format int      `json:"format"`
	Pod    lock.Pod `json:"pod"`
	lock.Party
	// Permits is how many a semaphore's ticket wants, or its nodes hold.
	Permits int `json:"permits,omitempty"`
	// MayLinger is set while the node can outlast its callers by a moment.
	MayLinger bool `json:"mayLinger,omitempty"`
}

// Encode returns the data of the node.
func (n Note) Encode() []byte {
	n.Format = Format
	return encode(n)
}

// DecodeNote reports false for a foreign client's node.
func DecodeNote(data []byte) (Note, bool) {
	var note Note
	if json.Unmarshal(data, &note) != nil || note.Format == 0 {
		return Note{}, false
	}
	return note, true
}

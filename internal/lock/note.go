package lock

import (
	"encoding/json"
)

// Format is the version of the JSON that zklease stores. Sidecars outlive an
// operator upgrade, so it rises only for a change that an older one would misread.
const Format = 1

// Note is what a sidecar stores with its place in a queue, for status. No grant depends on it.
// Of several permits taken at once, only the first node has one.
type Note struct {
	Format int `json:"format"`
	Pod    Pod `json:"pod"`
	Party
	// Permits is how many a semaphore's ticket wants, or its nodes hold.
	Permits int `json:"permits,omitempty"`
	// MayLinger is set while the node can outlast its callers by a moment.
	MayLinger bool `json:"mayLinger,omitempty"`
}

// Encode returns the stored form.
func (n Note) Encode() []byte {
	n.Format = Format
	data, _ := json.Marshal(n) // Nothing in a note lacks a JSON form.
	return data
}

// DecodeNote reports false for a foreign client's node.
func DecodeNote(data []byte) (Note, bool) {
	var note Note
	if json.Unmarshal(data, &note) != nil || note.Format == 0 {
		return Note{}, false
	}
	return note, true
}

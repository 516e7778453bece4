package lock

import (
	"encoding/json"
	"time"
)

// Format is the version of the JSON that zklease stores. Sidecars outlive an
// operator upgrade, so it rises only for a change that an older one would misread.
const Format = 1

// Note is what a sidecar stores with its place in a queue, for status. No grant depends on it.
type Note struct {
	Format int `json:"format"`
	Pod    Pod `json:"pod"`
	Callers
	// Permits is how many of a semaphore's the place wants or holds.
	Permits int `json:"permits,omitempty"`
}

// Pod identifies the pod that a sidecar acts for.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
}

// Callers are those who share one place.
type Callers struct {
	// Front holds the lock whenever the place does.
	Front []Caller `json:"front,omitempty"`
	// Behind waits for a turn even then.
	Behind []Caller `json:"behind,omitempty"`
	// MayIdle warns that the place can outlast its callers' releases. Once it is false, it stays so.
	MayIdle bool `json:"mayLinger,omitempty"`
}

// Caller describes who asked. It confers nothing.
type Caller struct {
	Owner     string `json:"owner,omitempty"`
	Container string `json:"container,omitempty"`
	// Hold means that the lease ends with the caller's connection.
	Hold bool `json:"hold,omitempty"`
	// Since is when the caller began to wait or, once granted, to hold.
	Since time.Time `json:"since"`
	// Asked is when it sent its request or its last retry, unless that was at Since.
	Asked time.Time `json:"asked,omitzero"`
}

// Encode returns the stored form.
func (n Note) Encode() []byte {
	n.Format = Format
	data, _ := json.Marshal(n) // Nothing in a note lacks a JSON form.
	return data
}

// DecodeNote reports false for a foreign client's data.
func DecodeNote(data []byte) (Note, bool) {
	var note Note
	if json.Unmarshal(data, &note) != nil || note.Format == 0 {
		return Note{}, false
	}
	return note, true
}

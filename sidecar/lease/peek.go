package lease

// Peek returns the held leases in no order, and without ValidFor. It is for the
// sidecar's own use: unlike List, it promises their holders no further time.
func (t *Table) Peek() []Lease {
	t.mu.Lock()
	defer t.mu.Unlock()
	var leases []Lease
	for _, e := range t.entries {
		if e.State == Held {
			leases = append(leases, e.Lease)
		}
	}
	return leases
}

package zksession

import (
	"errors"
	"path"
	"runtime"
	"slices"
	"sync"
	"time"
)

const (
	// MaxWriteBytes bounds the sum of Op.Size in one write.
	MaxWriteBytes = 256 << 10
	// maxRequestBytes leaves room for a chroot on every path, within ZooKeeper's 1 MiB.
	maxRequestBytes = 3 * MaxWriteBytes

	largeBatch = 4
	maxGather  = 2 * time.Millisecond
)

// batcher sends the writes that pile up behind the one in flight as one multi,
// because a quorum write costs about the same whatever it carries.
type batcher struct {
	commit func([]Op) ([]Result, error)

	mu      sync.Mutex
	pending []*pendingWrite
	busy    bool
	// gathered, if set, closes when as many writes are pending as are expected.
	gathered chan struct{}
	expected int
}

type pendingWrite struct {
	ops     []Op
	results []Result
	err     error
	// alone is set when its batch was refused, perhaps through no fault of its own.
	alone bool
	done  chan struct{}
}

func (b *batcher) write(ops []Op) ([]Result, error) {
	write := &pendingWrite{ops: ops, done: make(chan struct{})}
	b.mu.Lock()
	b.pending = append(b.pending, write)
	if b.gathered != nil && len(b.pending) >= b.expected {
		close(b.gathered)
		b.gathered = nil
	}
	if !b.busy {
		b.busy = true
		go b.drain()
	}
	b.mu.Unlock()

	<-write.done
	if write.alone {
		return b.commit(ops)
	}
	return write.results, write.err
}

func (b *batcher) drain() {
	// Whoever is about to write too, such as for another lock of the same request, gets to do so first.
	runtime.Gosched()
	for batch := b.nextBatch(); batch != nil; batch = b.nextBatch() {
		var ops []Op
		for _, write := range batch {
			ops = append(ops, write.ops...)
		}
		sent := time.Now()
		results, err := b.commit(ops)
		gathered := b.expectBack(len(batch))
		refused := err != nil && !errors.Is(err, ErrUnknownOutcome) && !errors.Is(err, ErrEnded)
		for _, write := range batch {
			write.err, write.alone = err, refused && len(batch) > 1
			if err == nil {
				write.results, results = results[:len(write.ops)], results[len(write.ops):]
			}
			close(write.done)
		}
		if gathered != nil {
			select {
			case <-gathered:
			case <-time.After(min(time.Since(sent), maxGather)):
			}
		}
	}
}

// expectBack returns a channel that closes when a large batch's callers have all
// written again. Without a wait for them, busy callers stay split between two batches.
func (b *batcher) expectBack(callers int) <-chan struct{} {
	if callers < largeBatch {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gathered, b.expected = make(chan struct{}), len(b.pending)+callers
	return b.gathered
}

// nextBatch takes the writes that can go together, or goes idle and returns nil.
func (b *batcher) nextBatch() (batch []*pendingWrite) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var (
		later  []*pendingWrite
		size   int
		queues = map[string]bool{}
	)
	for _, write := range b.pending {
		// Fencing tokens come from the zxid, which all of a multi shares, so a batch joins each queue once.
		queue, bytes := write.footprint()
		if len(batch) > 0 && (queues[queue] || size+bytes > MaxWriteBytes) {
			later = append(later, write)
			continue
		}
		batch = append(batch, write)
		size += bytes
		queues[queue] = queue != ""
	}
	b.pending, b.busy = later, batch != nil
	// A newcomer then finds its queue without the places that its pod is giving up.
	slices.SortStableFunc(batch, func(a, b *pendingWrite) int { return a.rank() - b.rank() })
	return batch
}

// footprint returns the queue that the write joins, if any, and its size.
func (w *pendingWrite) footprint() (queue string, bytes int) {
	for _, op := range w.ops {
		bytes += op.Size()
		if op.joins {
			queue = path.Dir(op.path)
		}
	}
	return queue, bytes
}

// rank puts deletions first.
func (w *pendingWrite) rank() int {
	if w.ops[0].kind == opDelete {
		return 0
	}
	return 1
}

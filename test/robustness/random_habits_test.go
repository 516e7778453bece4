package robustness

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/curator"
	"github.com/zklease/zklease/test/robustness/history"
	"github.com/zklease/zklease/test/testbed"
)

var soakLocks = map[string]spec{
	"hot":       {},
	"strict":    {Fairness: v1alpha1.FairnessStrict},
	"reentrant": {Type: v1alpha1.ReentrantMutex},
	"rw":        {Type: v1alpha1.ReadWrite},
	"pool":      semaphore(3),
	"resized":   semaphore(3),
	"keyed":     {Keyed: true},
	"slow":      {Keyed: true},
	"remade":    {},
	"expiring":  {},
	"quiet":     {},
	"retried":   {},
	"crashed":   {},
	// Pods keep these between uses, until another wants them.
	"kept":      {},
	"kept-rw":   {Type: v1alpha1.ReadWrite},
	"kept-pool": semaphore(5),
	"seldom":    {Keyed: true},
	// An admin takes these away, also from requests that go on to wait for "then".
	"forced":        {},
	"redis-forced":  {Backend: v1alpha1.BackendRedis},
	"then":          {},
	"redis":         {Backend: v1alpha1.BackendRedis},
	"redis-hot":     {Backend: v1alpha1.BackendRedis, Type: v1alpha1.ReentrantMutex},
	"redis-slow":    {Backend: v1alpha1.BackendRedis, Keyed: true},
	"redis-crashed": {Backend: v1alpha1.BackendRedis},
	// Curator contends for these.
	"open":      {Access: v1alpha1.AccessOpen},
	"open-rw":   {Access: v1alpha1.AccessOpen, Type: v1alpha1.ReadWrite},
	"open-pool": {Access: v1alpha1.AccessOpen, Type: v1alpha1.Semaphore, Permits: new(int32(2))},
}

// habit is what some callers in some pods do, over and over. A pod that is stuck holds up the locks
// that it uses, so the hot locks are each shared by two, and the others stay busy meanwhile.
type habit struct {
	pods    []int
	callers int
	act     func(*caller)
}

const patient = "10s"

var busyPods = []int{0, 1, 2, 3}

// quietPod only holds. A busy pod notices a server that is cut off by its own stuck writes, which
// would hide a lease clock that trusts too much.
const quietPod = 4

var habits = []habit{
	// These are hot enough to take turns.
	{[]int{0, 1}, 2, func(c *caller) { c.burst(16, func(c *caller) { c.use(0, patient, want{Name: "hot"}) }) }},
	{[]int{0, 2}, 1, func(c *caller) { c.burst(16, (*caller).reenter) }},
	{[]int{2, 3}, 1, func(c *caller) { c.burst(16, (*caller).readOrWrite) }},
	{[]int{1, 3}, 1, func(c *caller) { c.burst(8, (*caller).usePool) }},
	{[]int{1, 2}, 1, func(c *caller) { c.burst(8, func(c *caller) { c.use(0, patient, want{Name: "remade"}) }) }},
	{[]int{1, 2}, 1, func(c *caller) {
		c.pause(100*time.Millisecond).burst(8, func(c *caller) { c.nest(want{Name: "redis-hot"}, want{Name: "redis-hot"}) })
	}},
	// These leave their places idle, and the others ask for them.
	{[]int{0, 3}, 1, func(c *caller) { c.reuse(want{Name: "kept"}) }},
	{[]int{1, 2}, 1, func(c *caller) { c.reuse(want{Name: "kept-rw", Mode: c.anyMode()}) }},
	{[]int{0, 2}, 1, func(c *caller) { c.burst(3, func(c *caller) { c.reuse(want{Name: "kept-pool", Permits: 1}) }) }},
	{[]int{1, 3}, 1, (*caller).intrude},
	{[]int{0, 1, 2}, 1, (*caller).takeSeveralKeys},
	// These have their tickets made in one write.
	{[]int{2}, 1, func(c *caller) {
		c.pause(time.Second).burst(6, func(c *caller) { c.use(0, patient, want{Name: "strict"}) })
	}},
	// These take the plain path.
	{[]int{0, 3}, 3, func(c *caller) { c.use(100*time.Millisecond, patient, want{Name: "resized", Permits: 1}) }},
	{busyPods, 1, func(c *caller) { c.pause(time.Second).use(50*time.Millisecond, c.anyWait(), want{Name: "strict"}) }},
	{busyPods, 1, func(c *caller) { c.pause(400*time.Millisecond).use(50*time.Millisecond, c.anyWait(), c.anyKey()) }},
	{busyPods, 1, (*caller).takeSeveral},
	{busyPods, 1, (*caller).hangUp},
	{busyPods, 1, (*caller).abandon},
	{busyPods, 1, (*caller).retry},
	{busyPods, 1, func(c *caller) { c.crash("crashed"); c.crash("redis-crashed") }},
	{busyPods, 1, (*caller).holdUntilForced},
	{[]int{0, 1}, 2, (*caller).useOpen},
	{[]int{0}, 4, (*caller).useCurator}, // These use no pod.
	// These hold across faults while others wait, which is when a false promise shows.
	{busyPods, 12, func(c *caller) {
		c.use(between(c.random, 0, 3*c.longHold), patient, want{Name: []string{"slow", "slow", "redis-slow"}[c.index%3], Key: strconv.Itoa(c.index)})
	}},
	{[]int{quietPod}, 1, (*caller).holdQuietly},
	{[]int{0, 2}, 1, func(c *caller) { c.use(0, patient, want{Name: "quiet"}) }},
}

func (c *caller) briefly() time.Duration {
	return pick(c.random, 0, 0, 0, 0, 0, 0, 0, time.Millisecond)
}
func (c *caller) anyWait() string { return pick(c.random, "0", "20ms", "1s", patient) }
func (c *caller) anyKey() want {
	return want{Name: "keyed", Key: pick(c.random, "a", "b", "c/d", "é")}
}
func (c *caller) anyMode() string { return pick(c.random, "read", "read", "write") }

// pause keeps callers that cannot take turns from using up the machine.
func (c *caller) pause(most time.Duration) *caller {
	time.Sleep(between(c.random, 0, most))
	return c
}

// burst has many threads act at the same moment, which makes them share places in the queue even
// on a machine too busy for one to follow another within milliseconds.
func (c *caller) burst(threads int, act func(*caller)) {
	var running sync.WaitGroup
	for i := range threads {
		thread := *c
		thread.id, thread.random = c.id*100+i, fork(c.random)
		running.Go(func() { act(&thread) })
	}
	running.Wait()
}

// reuse comes back to a lock soon enough to keep it. Now and then it holds for longer than the sidecar expects.
func (c *caller) reuse(w want) {
	c.pause(time.Second)
	var last int64
	for range 12 {
		l := c.acquire(request{Locks: []want{w}, Wait: patient})
		if l == nil {
			return
		}
		if token := l.Locks[0].Token; token == last+1 {
			c.kept.Add(1)
		}
		last = l.Locks[0].Token
		l.keep(pick(c.random, 0, 0, 0, 0, 0, time.Millisecond, 5*time.Millisecond, 40*time.Millisecond))
		l.release()
		time.Sleep(between(c.random, 3*time.Millisecond, 10*time.Millisecond))
	}
}

func (c *caller) intrude() {
	w := pick(c.random, want{Name: "kept"}, want{Name: "kept-rw", Mode: "write"}, want{Name: "kept-pool", Permits: 4})
	c.pause(400*time.Millisecond).use(10*time.Millisecond, c.anyWait(), w)
}

// takeSeveralKeys mostly finds them all free.
func (c *caller) takeSeveralKeys() {
	var wants []want
	for _, key := range c.random.Perm(12)[:4] {
		wants = append(wants, want{Name: "seldom", Key: strconv.Itoa(key)})
	}
	c.pause(200*time.Millisecond).use(15*time.Millisecond, patient, wants...)
}

func (c *caller) usePool() {
	c.use(c.briefly(), patient, want{Name: "pool", Permits: pick(c.random, 1, 1, 1, 1, 1, 1, 1, 2)})
}

func (c *caller) use(length time.Duration, wait string, wants ...want) {
	if l := c.acquire(request{Locks: wants, Wait: wait}); l != nil {
		l.keep(length)
		l.release()
	}
}

func (c *caller) holdQuietly() { c.use(10*c.longHold, patient, want{Name: "quiet"}) }

func (c *caller) holdUntilForced() {
	wants := []want{{Name: pick(c.random, "forced", "redis-forced")}, {Name: "then"}}
	c.use(between(c.random, 0, c.longHold/3), patient, wants[:pick(c.random, 1, 2)]...)
}

// nest takes a lock twice, and gives the two leases back in either order.
func (c *caller) nest(first, second want) {
	outer := c.acquire(request{Locks: []want{first}, Wait: patient})
	if outer == nil {
		return
	}
	if inner := c.acquire(request{Locks: []want{second}, Reenter: outer.ID}); inner != nil {
		outer.confirm(inner.Sent)
		if pick(c.random, true, false) {
			outer, inner = inner, outer
		}
		inner.release()
		outer.keep(c.briefly())
	}
	outer.release()
}

func (c *caller) reenter() { c.nest(want{Name: "reentrant"}, want{Name: "reentrant"}) }

func (c *caller) readOrWrite() {
	first := want{Name: "rw", Mode: c.anyMode()}
	if c.random.IntN(10) == 0 {
		c.nest(first, want{Name: "rw", Mode: "read"}) // For a writer, perhaps a downgrade.
	} else {
		c.use(c.briefly(), patient, first)
	}
}

func (c *caller) takeSeveral() {
	wants := []want{{Name: "hot"}, {Name: "rw", Mode: c.anyMode()}, {Name: "pool", Permits: 2}, c.anyKey(), {Name: "redis"}}
	c.random.Shuffle(len(wants), func(i, j int) { wants[i], wants[j] = wants[j], wants[i] })
	c.pause(time.Second).use(c.briefly(), c.anyWait(), wants[:pick(c.random, 2, 3)]...)
}

// hangUp goes away before or after the grant, without a word.
func (c *caller) hangUp() {
	ctx, cancel := context.WithTimeout(c.pause(time.Second).traffic, between(c.random, 0, 30*time.Millisecond))
	defer cancel()
	c.pod.Acquire(ctx, c.locks[pick(c.random, "hot", "pool", "strict")].Name, "hold=true")
}

// abandon counts on a lease for all that it was promised, and never releases it.
func (c *caller) abandon() {
	if l := c.acquire(request{Locks: []want{{Name: "expiring"}}, Wait: patient, TTL: "200ms"}); l != nil {
		l.look()
		l.record(l.entitledUntil)
	}
}

func (c *caller) anyOpen() (want, curator.Recipe) {
	switch c.pause(400 * time.Millisecond).random.IntN(4) {
	case 0:
		return want{Name: "open"}, curator.Mutex
	case 1:
		return want{Name: "open-rw", Mode: "read"}, curator.Read
	case 2:
		return want{Name: "open-rw", Mode: "write"}, curator.Write
	}
	return want{Name: "open-pool", Permits: 1}, curator.Semaphore
}

func (c *caller) useOpen() {
	w, _ := c.anyOpen()
	c.use(100*time.Millisecond, "1s", w)
}

// useCurator counts a hold only as far as a write has proved its session alive.
func (c *caller) useCurator() {
	w, recipe := c.anyOpen()
	lock, asked := c.locks[w.Name], c.now()
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	held, err := c.curator.Acquire(ctx, curator.Lock{Recipe: recipe, Path: lock.Spec.Path, Max: 2}, time.Second)
	if err != nil {
		return
	}
	granted := c.now()
	time.Sleep(100 * time.Millisecond)
	if until := c.now(); held.Confirm(ctx) == nil {
		id := fmt.Sprint("curator-", c.curatorHolds.Add(1))
		c.history.Add(history.Hold{
			Lock: w.Name, Client: c.id, Lease: id, Root: id, Shared: w.Mode == "read", Permits: w.Permits,
			Asked: asked, Granted: granted, Until: until,
		})
	}
	_ = held.Release(ctx) // After an error Curator goes on trying.
}

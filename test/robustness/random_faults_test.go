package robustness

import (
	"math/rand/v2"
	"time"

	"github.com/zklease/zklease/test/robustness/history"
	"github.com/zklease/zklease/test/testbed"
)

// fault does some harm, and returns once it has mended it.
type fault struct {
	name string
	make func(*saboteur) error
}

// These lanes and noisyFaults run side by side, so that faults overlap. Within a lane they take turns.
var (
	ensembleFaults = []fault{
		{"kill -9 the leader", func(s *saboteur) error { return s.restart(&s.leader().Process) }},
		{"kill -9 a follower", func(s *saboteur) error { return s.restart(&s.follower().Process) }},
		{"freeze a server", func(s *saboteur) error { return s.freeze(&pick(s.random, s.ZooKeeper.Servers...).Process) }},
		{"cut off a follower", func(s *saboteur) error { return s.strand(s.follower(), 0) }},
		{"stall the leader's link to a follower, then cut it off", func(s *saboteur) error { return s.strand(s.follower(), time.Second) }},
		{"depose the leader", func(s *saboteur) error { return s.strand(s.leader(), 0) }},
	}
	podFaults = []fault{
		{"drop a pod's packets", func(s *saboteur) error { return s.harm(s.pod().links, (*testbed.Proxy).Drop) }},
		{"stall a pod's requests", func(s *saboteur) error {
			return s.harm(s.pod().links, func(p *testbed.Proxy) { p.Stall(testbed.ToServer) })
		}},
		{"stall a pod's replies", func(s *saboteur) error {
			return s.harm(s.pod().links, func(p *testbed.Proxy) { p.Stall(testbed.ToClient) })
		}},
		{"reset a pod's connection", func(s *saboteur) error { s.pod().links.each((*testbed.Proxy).Reset); return nil }},
		{"lose a reply about a lock node", func(s *saboteur) error { return s.loseReply("-lock-") }},
		{"lose a reply about a permit", func(s *saboteur) error { return s.loseReply("/leases/_c_") }},
		{"kill -9 a sidecar", func(s *saboteur) error { return s.restart(&s.pod().Process) }},
		{"freeze a sidecar", func(s *saboteur) error { return s.freeze(&s.pod().Process) }},
	}
	operatorFaults = []fault{
		{"kill -9 the operator", func(s *saboteur) error { return s.restart(s.Operator) }},
		{"drop the operator's packets", func(s *saboteur) error { return s.harm(s.operatorLinks, (*testbed.Proxy).Drop) }},
		{"resize a semaphore", (*saboteur).resize},
		{"delete a lock and make it again", func(s *saboteur) error { return recreate(s.t.Context(), s.Stack, s.locks["remade"]) }},
		{"force a release", func(s *saboteur) error { return s.takeFromSomeone("forced") }},
		{"force a release in Redis", func(s *saboteur) error { return s.takeFromSomeone("redis-forced") }},
	}
	// Redis keeps its data, since it promises nothing once it has lost that.
	redisFaults = []fault{
		{"drop Redis's packets", func(s *saboteur) error { return s.harm(links{s.redisLink}, (*testbed.Proxy).Drop) }},
		{"stall Redis's replies", func(s *saboteur) error {
			return s.harm(links{s.redisLink}, func(p *testbed.Proxy) { p.Stall(testbed.ToClient) })
		}},
	}
)

// saboteur makes one lane's faults.
type saboteur struct {
	*world
	random *rand.Rand
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func (s *saboteur) run(lane []fault, giveUp func()) {
	// The pauses let the locks get hot again, and spread a short lane over the round.
	pause := 16 * time.Second / time.Duration(len(lane))
	for _, i := range s.random.Perm(len(lane)) {
		time.Sleep(between(s.random, pause/2, pause*3/2))
		s.t.Logf("%8v %s", s.now().Round(time.Millisecond), lane[i].name)
		if err := lane[i].make(s); err != nil {
			s.t.Errorf("%s: %v", lane[i].name, err)
			giveUp()
			return
		}
		s.faults.Add(1)
	}
}

// last lets a fault run its course: a session may outlive it or not.
func (s *saboteur) last() { time.Sleep(between(s.random, soakSession/10, soakSession*3/2)) }

func (s *saboteur) pod() *pod { return s.pods[pick(s.random, busyPods...)] }

func (s *saboteur) leader() *testbed.Server {
	leader, err := s.ZooKeeper.Leader()
	if err != nil {
		s.t.Error(err)
		return s.ZooKeeper.Servers[0]
	}
	return leader
}

func (s *saboteur) follower() *testbed.Server {
	return pick(s.random, others(s.ZooKeeper, s.leader())...)
}

func (s *saboteur) restart(process *testbed.Process) error {
	process.Kill()
	time.Sleep(between(s.random, 0, time.Second))
	return process.Start()
}

func (s *saboteur) freeze(process *testbed.Process) error {
	process.Freeze()
	s.last()
	process.Thaw()
	return process.Start()
}

func (s *saboteur) harm(l links, fail func(*testbed.Proxy)) error {
	l.each(fail)
	s.last()
	if pick(s.random, true, false) {
		// What was held up is lost, instead of arriving late.
		l.each((*testbed.Proxy).Reset)
	}
	l.heal()
	return nil
}

func (s *saboteur) loseReply(request string) error {
	l := s.pod().links
	defer l.heal()
	select {
	case <-l[0].LoseReply(request):
	case <-l[1].LoseReply(request):
	case <-l[2].LoseReply(request):
	case <-time.After(2 * soakSession):
		s.faults.Add(-1) // Another fault kept the pod from asking.
	}
	return nil
}

// strand cuts a server off from its peers, with pods that can reach no other. If there is a stall,
// the server first spends that long without hearing from the leader, which still hears it.
func (s *saboteur) strand(server *testbed.Server, stall time.Duration) error {
	for _, p := range []*pod{s.pods[quietPod], s.pod()} {
		for i, other := range s.ZooKeeper.Servers {
			if other != server {
				p.links[i].Refuse()
				defer p.links[i].Heal()
			}
		}
	}
	time.Sleep(soakSession / 3) // For them to move there and be promised their leases anew.
	if leader := s.leader(); stall > 0 && leader != server {
		s.ZooKeeper.PeerLink(server, leader).Stall(testbed.ToClient)
		time.Sleep(stall)
	}
	// A leader's followers hear of it at once, or only by its silence.
	pick(s.random, s.ZooKeeper.Isolate, s.ZooKeeper.Depose)(server)
	time.Sleep(between(s.random, soakSession, soakSession*3/2))
	s.ZooKeeper.Heal()
	return s.ZooKeeper.Start()
}

func (s *saboteur) resize() error {
	from, permits := s.now(), pick(s.random, 1, 2, 4)
	err := resize(s.t.Context(), s.Stack, s.locks["resized"], permits)
	// A sidecar that is cut off goes by the old limit for as long as its session is certain to live.
	s.history.Resized("resized", history.Resize{Permits: permits, From: from, To: s.now() + soakSession})
	return err
}

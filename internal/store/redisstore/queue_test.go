package redisstore

import (
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

// script takes steps by hand, in orders that a network gives only by chance.
type script struct {
	*testing.T
	client *Client
	def    *lock.Definition
}

func newScript(t *testing.T) script {
	t.Parallel()
	client := NewClient(lock.Redis{Addresses: testbed.NewRedis(t, testbed.RedisOptions{}).Addr})
	t.Cleanup(client.Close)
	testbed.Must(t, client.Check(t.Context()))
	return script{t, client, &lock.Definition{Ref: lock.Ref{Namespace: "team", Name: "it"}}}
}

func (s script) step(step, id, want string) {
	s.Helper()
	pipe := s.client.redis.Pipeline()
	call := takeStep(s.Context(), pipe, s.def, "", step, id, time.Minute, nil)
	_, err := pipe.Exec(s.Context())
	testbed.Must(s, err)
	if got, err := readReply(call); err != nil || got.state != want {
		s.Fatalf("%s of %s gives %+v, %v, want %s", step, id, got, err, want)
	}
}

func TestAJoinThatIsRepeatedAsItsTicketExpiresGoesToTheBack(t *testing.T) {
	s := newScript(t)
	s.step(stepJoin, "a.1", "holding")
	s.step(stepJoin, "b.1", "waiting")
	testbed.Must(t, s.client.redis.HSet(t.Context(), ticketsKey(s.def.Ref), "a.1", "1 1 {}").Err())
	s.step(stepJoin, "a.1", "waiting")
	s.step(stepRenew, "b.1", "holding")
}

func TestAJoinThatArrivesAfterItsTicketHasFledTakesNothing(t *testing.T) {
	s := newScript(t)
	s.step(stepFlee, "a.1", "gone")
	s.step(stepJoin, "a.1", "closed")
	s.step(stepJoin, "a.2", "holding")
	s.step(stepFlee, "a.2", "released")
}

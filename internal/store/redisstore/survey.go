package redisstore

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/zklease/zklease/internal/lock"
)

// maxSurveyed is how many tickets one look at a lock reads.
const maxSurveyed = 2000

// Survey reads a lock's queue in order, or those of all its keys if key is empty. A place's one
// ID is its ticket's. On the way it removes the tickets that have expired.
func (c *Client) Survey(ctx context.Context, def *lock.Definition, key string) (sample lock.Sample, err error) {
	pipe := c.redis.Pipeline()
	now, length := pipe.Time(ctx), pipe.HLen(ctx, ticketsKey(def.Ref))
	if _, err := pipe.Exec(ctx); err != nil {
		return sample, c.unavailable(err)
	}
	var tickets map[string]string
	count := int(length.Val())
	scattered := count > maxSurveyed && def.Keyed && key == ""
	switch {
	case count <= maxSurveyed:
		tickets, err = c.redis.HGetAll(ctx, ticketsKey(def.Ref)).Result()
	case scattered:
		tickets, err = c.someTickets(ctx, def.Ref)
	default:
		var unread int
		tickets, unread, err = c.front(ctx, def.Ref, key)
		sample.Add(0, unread)
	}
	if err != nil {
		return sample, c.unavailable(err)
	}

	var records []record
	var expired []lock.Place
	for id, text := range tickets {
		switch r, ok := parseRecord(id, text); {
		case !ok || key != "" && r.Key != key:
		case r.expires.After(now.Val()):
			records = append(records, r)
		default:
			expired = append(expired, r.Place)
		}
	}
	slices.SortFunc(records, func(a, b record) int { return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.token, b.token)) })
	for i, r := range records {
		r.Granted = i == 0 || r.Key != records[i-1].Key
		sample.Places = append(sample.Places, r.Place)
	}
	if scattered {
		if err := c.extrapolate(ctx, def.Ref, &sample, max(count-len(tickets), 0)); err != nil {
			return sample, c.unavailable(err)
		}
	}
	return sample, c.remove(ctx, def, expired, stepSweep)
}

// front reads the holder and the first waiters of one key, and counts the others.
func (c *Client) front(ctx context.Context, ref lock.Ref, key string) (tickets map[string]string, unread int, err error) {
	pipe := c.redis.Pipeline()
	holder, first, waiting := pipe.Get(ctx, lockKey(ref, key)), pipe.ZRange(ctx, queueKey(ref, key), 0, maxSurveyed-1), pipe.ZCard(ctx, queueKey(ref, key))
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, 0, err
	}
	ids, tickets := append(first.Val(), holder.Val()), map[string]string{}
	texts, err := c.redis.HMGet(ctx, ticketsKey(ref), ids...).Result()
	for i, text := range texts {
		if text, found := text.(string); found {
			tickets[ids[i]] = text
		}
	}
	return tickets, max(int(waiting.Val())-len(first.Val()), 0), err
}

// someTickets starts at a random place, so that successive surveys come to every ticket.
func (c *Client) someTickets(ctx context.Context, ref lock.Ref) (map[string]string, error) {
	pairs, _, err := c.redis.HScan(ctx, ticketsKey(ref), uint64(rand.Uint32()), "", maxSurveyed).Result()
	tickets := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		tickets[pair[0]] = pair[1]
	}
	return tickets, err
}

// extrapolate asks which of a random sample's tickets hold their keys, since those ahead
// of them may not be in it, and takes the unread ones to divide in the same way.
func (c *Client) extrapolate(ctx context.Context, ref lock.Ref, sample *lock.Sample, unread int) error {
	if len(sample.Places) == 0 {
		sample.Add(unread, 0)
		return nil
	}
	keys := make([]string, len(sample.Places))
	for i, place := range sample.Places {
		keys[i] = lockKey(ref, place.Key)
	}
	holders, err := c.redis.MGet(ctx, keys...).Result()
	held := 0
	for i, holder := range holders {
		if sample.Places[i].Granted = holder == sample.Places[i].IDs[0]; sample.Places[i].Granted {
			held++
		}
	}
	moreHeld := unread * held / len(keys)
	sample.Add(moreHeld, unread-moreHeld)
	return err
}

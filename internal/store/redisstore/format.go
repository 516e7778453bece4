package redisstore

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/zklease/zklease/internal/lock"
)

//go:embed queue.lua
var queueSource string

var queueScript = redis.NewScript(queueSource)

// The steps that queue.lua takes.
const (
	stepJoin  = "join"
	stepRenew = "renew"
	stepLeave = "leave"
	// stepFlee is stepLeave for a ticket with a join that went unanswered. That join may yet
	// arrive, on the connection that was given up, and must not take the lock for no one.
	stepFlee = "flee"
	// stepSweep is stepLeave if the ticket has expired.
	stepSweep = "sweep"
)

// Its answers. A ticket that leaves is released if it held the lock, and "gone" if it did not.
const (
	replyHolding  = "holding"
	replyWaiting  = "waiting"
	replyReleased = "released"
	replyClosed   = "closed"
)

// wakeChannel, with a link's id after it, is where queue.lua says "id token" of each ticket that it gives a lock.
const wakeChannel = "zklease:wake:"

// Prefix begins every key of a lock. It has no uid, so a lock that is made anew carries on with the old one's tokens.
func Prefix(ref lock.Ref) string { return "zklease:" + ref.Namespace + ":" + ref.Name + ":" }

func ticketsKey(ref lock.Ref) string { return Prefix(ref) + "tickets" }

func lockKey(ref lock.Ref, key string) string { return Prefix(ref) + "lock:" + key }

func queueKey(ref lock.Ref, key string) string { return Prefix(ref) + "queue:" + key }

func closedKey(def *lock.Definition) string { return Prefix(def.Ref) + "closed:" + def.UID }

// takeStep adds a call of queue.lua to a pipeline.
func takeStep(ctx context.Context, pipe redis.Pipeliner, def *lock.Definition, key, step, id string, ttl time.Duration, note []byte) *redis.Cmd {
	p := Prefix(def.Ref)
	keys := []string{lockKey(def.Ref, key), queueKey(def.Ref, key), ticketsKey(def.Ref), p + "token", closedKey(def), p + "fled:" + id}
	return queueScript.EvalSha(ctx, pipe, keys, step, id, ttl.Milliseconds(), note)
}

// reply is what queue.lua returns.
type reply struct {
	state string
	token int64
	// holderLeft is how long the lock stays its holder's unless renewed, and holder is that one's record.
	holderLeft time.Duration
	holder     string
}

func readReply(call *redis.Cmd) (reply, error) {
	fields, err := call.Slice()
	if err != nil {
		return reply{}, err
	}
	if len(fields) != 4 {
		return reply{}, fmt.Errorf("the script answered %v", fields)
	}
	state, _ := fields[0].(string)
	token, _ := fields[1].(int64)
	left, _ := fields[2].(int64)
	holder, _ := fields[3].(string)
	return reply{state, token, time.Duration(left) * time.Millisecond, holder}, nil
}

// note is what a sidecar says of its ticket. No grant depends on it.
type note struct {
	lock.Note
	// Key is escaped, as JSON would change bytes that are not UTF-8.
	Key string `json:"key,omitempty"`
}

// record is a ticket as the server keeps it.
type record struct {
	lock.Place
	expires time.Time
	token   int64
}

func parseRecord(id, text string) (r record, ok bool) {
	var n note
	fields := strings.SplitN(text, " ", 3)
	if len(fields) != 3 || json.Unmarshal([]byte(fields[2]), &n) != nil {
		return r, false
	}
	expires, expiresErr := strconv.ParseInt(fields[0], 10, 64)
	token, tokenErr := strconv.ParseInt(fields[1], 10, 64)
	key, keyOK := lock.UnescapeKey(n.Key)
	r = record{Place: lock.Place{IDs: []string{id}, Key: key, Note: &n.Note}, expires: time.UnixMilli(expires), token: token}
	if len(n.Front) > 0 {
		r.Created = n.Front[0].Since
	}
	return r, expiresErr == nil && tokenErr == nil && keyOK
}

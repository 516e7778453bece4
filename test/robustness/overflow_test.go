package robustness

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/adler32"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func TestExclusionAndOrderHoldAsTheSuffixNearsItsTop(t *testing.T) {
	t.Parallel()
	stack := kube.NewStack(t, kube.StackOptions{})
	strict := spec{Fairness: v1alpha1.FairnessStrict}
	queued, busy := declare(t, stack, strict), declare(t, stack, strict)
	a := stack.NewSidecar(t, testbed.SidecarOptions{SessionTimeout: longSession})
	b := stack.NewSidecar(t, testbed.SidecarOptions{SessionTimeout: longSession})

	// The holders keep the operator from making the parents anew before the test has begun.
	held, busyHeld := a.MustAcquire(t, queued.Name), a.MustAcquire(t, busy.Name)
	setNextSuffixes(t, stack.ZooKeeper.Servers[0], map[string]int32{
		queued.Status.Path: zkformat.WornOutFrom - 10,
		busy.Status.Path:   math.MaxInt32 - 3,
	})
	tree := asOperator(t, stack)
	nextSuffix := func(lock *v1alpha1.DistributedLock) int64 {
		var suffix int64
		testbed.Eventually(t, func() error {
			_, stat, err := tree.Get(lock.Status.Path)
			if err == nil {
				suffix = zkformat.NextSuffix(stat)
			}
			return err
		})
		return suffix
	}
	if got := nextSuffix(busy); got != math.MaxInt32-3 {
		t.Fatalf("the next suffix is %d, so the test would prove nothing", got)
	}

	t.Run("waiters keep their order", func(t *testing.T) {
		pods := []*testbed.Sidecar{b, a, b}
		var waiters []<-chan testbed.Reply
		for i, p := range pods {
			waiters = append(waiters, queue(t, p.API, queued.Name, i+1))
		}
		release(t, a.API, held.ID)
		for i, p := range pods {
			grant := awaitGrant(t, waiters[i])
			wantHigherToken(t, held, grant)
			wantBusy(t, a.API, queued.Name)
			p.MustRelease(t, grant.ID)
			held = grant
		}
	})

	t.Run("callers go on past the top", func(t *testing.T) {
		for range 5 {
			wantBusy(t, b.API, busy.Name)
		}
		release(t, a.API, busyHeld.ID)
		var inside, intrusions atomic.Int64
		inParallel(t, 8, 20, func(caller int) error {
			return withLock(t.Context(), []testbed.API{a.API, b.API}[caller%2], busy.Name, "", func() {
				if inside.Add(1) > 1 {
					intrusions.Add(1)
				}
				time.Sleep(time.Millisecond) // Room for an intruder.
				inside.Add(-1)
			})
		})
		if count := intrusions.Load(); count > 0 {
			t.Errorf("two holders, %d times", count)
		}
		wantHigherToken(t, busyHeld, b.MustAcquire(t, busy.Name))
	})

	testbed.Eventually(t, func() error {
		if highest := max(nextSuffix(queued), nextSuffix(busy)); highest >= zkformat.RecycleFrom {
			return fmt.Errorf("a parent at suffix %d was not made anew", highest)
		}
		return nil
	})
}

// setNextSuffixes saves two billion creates. It restarts a lone server on a forged transaction log,
// in which a child is made and deleted under each parent: a create's record carries the counter.
func setNextSuffixes(t *testing.T, server *testbed.Server, next map[string]int32) {
	t.Helper()
	const createType, deleteType = int32(1), int32(2)
	status, err := server.Status()
	testbed.Must(t, err)
	server.Kill()

	first := status.Zxid + 1000 // Past whatever it wrote after it was asked.
	log, zxid := jute([]byte("ZKLG"), int32(2), int64(0)), first
	record := func(kind int32, fields ...any) {
		body := append(jute(int64(0), int32(0), zxid, time.Now().UnixMilli(), kind), jute(fields...)...)
		log = append(log, jute(int64(adler32.Checksum(body)), string(body), byte('B'))...)
		zxid++
	}
	for parent, suffix := range next {
		record(createType, parent+"/forged", "", int32(1), int32(31), "world", "anyone", false, suffix)
		record(deleteType, parent+"/forged")
	}
	testbed.Must(t, os.WriteFile(filepath.Join(server.DataDir, fmt.Sprintf("log.%x", first)), log, 0o600))
	testbed.Must(t, server.Start())
}

// jute encodes fields as ZooKeeper does: big-endian, with a length before each string.
func jute(fields ...any) []byte {
	var out bytes.Buffer
	for _, field := range fields {
		if text, ok := field.(string); ok {
			field = append(jute(int32(len(text))), text...)
		}
		if err := binary.Write(&out, binary.BigEndian, field); err != nil {
			panic(err)
		}
	}
	return out.Bytes()
}

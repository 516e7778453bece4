package zksession

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/go-zookeeper/zk"
	"github.com/google/go-cmp/cmp"
)

// pileUp makes the writes while another is in flight, and returns the paths of each multi that follows and each write's error.
func pileUp(t *testing.T, writes ...Op) (multis [][]string, errs []error) {
	inFlight := make(chan struct{})
	sent := make(chan []string, 2*len(writes))
	b := batcher{commit: func(ops []Op) ([]Result, error) {
		<-inFlight
		var paths []string
		var results []Result
		for _, op := range ops {
			paths, results = append(paths, op.path), append(results, Result{Path: op.path})
		}
		sent <- paths
		if at := slices.Index(paths, "/refused"); at >= 0 {
			return nil, &OpError{Index: at, Err: zk.ErrNoNode}
		}
		return results, nil
	}}
	errs = make([]error, len(writes)+1)
	for i, op := range append([]Op{Check("/first", 0)}, writes...) {
		go func() {
			var results []Result
			if results, errs[i] = b.write([]Op{op}); errs[i] == nil && results[0].Path != op.path {
				t.Errorf("the write of %s got the result of %s", op.path, results[0].Path)
			}
		}()
		synctest.Wait()
	}
	close(inFlight)
	synctest.Wait()
	close(sent)
	for paths := range sent {
		multis = append(multis, paths)
	}
	return multis[1:], errs[1:]
}

func TestBatchDeletesFirstAndJoinsEachQueueOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ticket := func(path string) Op { return Join(path, nil, nil) }
		multis, _ := pileUp(t, ticket("/a/1"), ticket("/a/2"), ticket("/b/1"), Delete("/a/0", 0), Delete("/b/0", 0))
		if diff := cmp.Diff([][]string{{"/a/0", "/b/0", "/a/1", "/b/1"}, {"/a/2"}}, multis); diff != "" {
			t.Error(diff)
		}
	})
}

func TestBatchStaysUnderTheSizeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := make([]byte, MaxWriteBytes/2)
		multis, _ := pileUp(t, Set("/a", large, 0), Set("/b", large, 0))
		if diff := cmp.Diff([][]string{{"/a"}, {"/b"}}, multis); diff != "" {
			t.Error(diff)
		}
	})
}

func TestRefusalFailsOnlyItsOwnWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, errs := pileUp(t, Delete("/a", 0), Delete("/refused", 0), Delete("/b", 0))
		refusal, _ := errors.AsType[*OpError](errs[1])
		if errs[0] != nil || errs[2] != nil || refusal == nil || refusal.Index != 0 {
			t.Errorf("got %v, want a refusal of the second write's first operation alone", errs)
		}
	})
}

package turns

import (
	"context"
	"slices"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// Survey implements lock.Queue. The note of a place that may be idle can be untrue, so it gives such places the time to go or to be
// described. One that does neither is serving brief holds, one after another.
func (q *Queue) Survey(ctx context.Context, def *lock.Definition, key string) (lock.Sample, error) {
	sample, err := q.Queue.Survey(ctx, def, key)
	if sample.Approximate {
		// It costs too much to read again.
		return sample.WithoutIdle(), err
	}
	doubtful := mayBeIdle(sample)
	for pause := backToBack; pause < 4*window && len(doubtful) > 0 && timing.Pause(ctx, pause); pause *= 4 {
		later, err := q.Queue.Survey(ctx, def, key)
		if err != nil {
			break
		}
		still := mayBeIdle(later)
		sample, doubtful = later, slices.DeleteFunc(doubtful, func(id string) bool { return !slices.Contains(still, id) })
	}
	return sample, err
}

func mayBeIdle(sample lock.Sample) (ids []string) {
	for _, place := range sample.Places {
		if place.MayBeIdle() {
			ids = append(ids, place.IDs[0])
		}
	}
	return ids
}

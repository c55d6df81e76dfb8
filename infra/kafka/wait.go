package kafka

import (
	"cmp"
	"context"
	"fmt"
	"maps"
)

// Err says why a partition cannot be read any further, if one cannot.
func (f *Follower) Err() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, stuck := range f.stuck {
		err = cmp.Or(err, stuck)
	}
	return f.topic.failure(err)
}

// Reach returns once Take has had all of a partition's records before an offset.
func (f *Follower) Reach(ctx context.Context, partition int, end int64) error {
	for {
		f.mu.Lock()
		next, stuck, moved := f.next[partition], f.stuck[partition], f.moved
		f.mu.Unlock()
		if stuck != nil || next >= end {
			return f.topic.failure(stuck)
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return f.topic.failure(fmt.Errorf("this node is %d records behind", end-next))
		}
	}
}

// head returns where each partition ends. Callers share a request begun after they came.
func (f *Follower) head(ctx context.Context) (ends []int64, err error) {
	var stuck error
	err = retry(ctx, func(ctx context.Context) (err error) {
		if stuck = f.Err(); stuck == nil {
			ends, err = f.ends.join(ctx, struct{}{})
		}
		return err
	})
	return ends, cmp.Or(stuck, f.topic.failure(err))
}

func (f *Follower) findEnds(ctx context.Context, waiting []struct{}) ([][]int64, error) {
	f.mu.Lock()
	read := maps.Clone(f.next)
	f.mu.Unlock()
	ends, err := f.topic.ends(ctx, len(read))
	for partition, end := range ends {
		if err == nil && end < read[partition] { // the broker may not know yet that it was replaced
			err = fmt.Errorf("its partition %d ends at offset %d, and this node has read to %d", partition, end, read[partition])
		}
	}
	shared := make([][]int64, len(waiting))
	for i := range shared {
		shared[i] = ends
	}
	return shared, err
}

// Sync returns once Take has had every record that was acknowledged before the call.
// It is for a Follower of the first partitions.
func (f *Follower) Sync(ctx context.Context) error {
	ends, err := f.head(ctx)
	for partition := 0; err == nil && partition < len(ends); partition++ {
		err = f.Reach(ctx, partition, ends[partition])
	}
	return err
}

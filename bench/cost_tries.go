package main

import (
	"errors"
	"net/http"
	"slices"
	"time"
)

// tries times wait=0 where it is slowest: behind a holder that came back to back, and whose place may therefore be idle.
func tries(r *rig) ([]figure, error) {
	var pods [2]*connection
	for i := range pods {
		sidecar, err := r.pod(i)
		if err = errors.Join(err, r.declarePlainAndKeyed()); err != nil {
			return nil, err
		}
		if pods[i], err = dial(sidecar); err != nil {
			return nil, err
		}
		defer pods[i].Close()
	}
	holder, trier := pods[0], pods[1]
	var busy, kept []time.Duration
	for round := range 100 {
		for i := range 20 {
			if _, err := holder.take(acquirePath(plain), ""); err != nil {
				return nil, err
			}
			if i < 19 || round%2 == 1 {
				if err := holder.release(); err != nil {
					return nil, err
				}
			}
		}
		began := time.Now()
		var err error
		if round%2 == 1 {
			_, err = trier.take(acquirePath(plain), "wait=0")
			kept = append(kept, time.Since(began))
			err = errors.Join(err, trier.release())
		} else {
			_, _, err = trier.post(acquirePath(plain), "wait=0", http.StatusConflict)
			busy = append(busy, time.Since(began))
			err = errors.Join(err, holder.release())
		}
		if err != nil {
			return nil, err
		}
		// The holder keeps no place that was wanted so lately.
		time.Sleep(100 * time.Millisecond)
	}
	return []figure{
		timeWithin("`wait=0` behind a holder that came back to back, slowest of 50", slices.Max(busy), 50*time.Millisecond),
		{"`wait=0` on a lock that another pod only keeps", milliseconds(median(kept))},
	}, nil
}

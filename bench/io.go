package main

import (
	"context"
	"slices"
)

// backEnds is Penstock once with each --io, so that the two take turns in one run.
func backEnds(count int) (entrants []entrant) {
	for _, io := range []string{"epoll", "uring"} {
		entrants = append(entrants, brokerEntrant(io, count, func(ctx context.Context, v *venue, count int) (*broker, error) {
			own, o := *v, *v.options
			o.penstockArgs = slices.Concat(o.penstockArgs, []string{"--io", io})
			own.options = &o
			return preparePenstock(ctx, &own, count)
		}))
	}
	return entrants
}

package segment

import (
	"errors"
	"testing"
	"time"
)

func TestDeleteBeforeSurvivesAFailureOrAKillAtEveryStep(t *testing.T) {
	var acknowledged bool
	atEveryStep(t, sealedLog, func(x *fixture) error {
		err := x.DeleteBefore(23)
		acknowledged = err == nil
		return err
	}, func(x *fixture) {
		if !acknowledged {
			x.wantOffsets(run(0, 28), run(23, 28))
			must(x.t, x.DeleteBefore(23))
		}
		x.wantOffsets(run(23, 28))
		must(x.t, x.Retain(time.Now(), noLimit))
		if logs := glob(x.t, x.dir, "*.log"); len(logs) != 1 {
			x.t.Fatalf("left %v", logs)
		}
	})
}

func TestDeleteBeforeBounds(t *testing.T) {
	x := sealedLog(t)
	must(t, x.DeleteBefore(13))
	must(t, x.DeleteBefore(5))
	_, readErr := x.Read(Query{Offset: 12, LimitOffset: noLimit})
	if err := x.DeleteBefore(29); !errors.Is(err, ErrOutOfRange) || !errors.Is(readErr, ErrOutOfRange) || x.StartOffset() != 13 {
		t.Fatalf("starts at %d: %v, %v", x.StartOffset(), err, readErr)
	}
	must(t, x.DeleteBefore(28))
	y := reopenSound(t, x.crashCopy(), x.options)
	if y.wantEnd(28); y.StartOffset() != 28 || y.SizeBytes() != 0 {
		t.Fatalf("starts at %d with %d bytes", y.StartOffset(), y.SizeBytes())
	}
}

func TestTimeLookupsPassOverDeletedRecords(t *testing.T) {
	x := openFixture(t, t.TempDir(), keepAll(0))
	x.add(newBatch(40_000, 90, 10))
	x.add(newBatch(40_000, 80, 30, 70, 20))
	x.add(newBatch(40_000, 40, 40))
	for _, c := range []struct{ start, first, newest int64 }{{0, 0, 0}, {1, 1, 2}, {3, 3, 4}, {5, 5, 6}, {7, 7, 7}, {8, -1, -1}} {
		must(t, x.DeleteBefore(c.start))
		first, err := x.OffsetForTime(0, noLimit)
		newest, maxErr := x.OffsetOfMaxTime(noLimit)
		if errors.Join(err, maxErr) != nil || first.Offset != c.first || newest.Offset != c.newest {
			t.Errorf("%+v: found %+v and %+v; %v, %v", c, first, newest, err, maxErr)
		}
	}
}

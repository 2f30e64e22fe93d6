package soak

import (
	"math/rand/v2"
	"testing"
)

func TestTheJudgeTellsGrowthFromNoise(t *testing.T) {
	const count = 120
	usual := sample{40 * mebibyte, 10 * mebibyte, 40, 60, 100}
	for _, c := range []struct {
		name string
		// added is in multiples of the measure's allowance, at a point of the run from 0 to 1.
		added func(at float64, random *rand.Rand) float64
		grew  bool
	}{
		{"flat", func(float64, *rand.Rand) float64 { return 0 }, false},
		{"noise", func(_ float64, random *rand.Rand) float64 { return 2 * random.Float64() }, false},
		{"bursts near the end", func(at float64, random *rand.Rand) float64 { return 50 * at * float64(random.IntN(3)/2) }, false},
		{"shrinking", func(at float64, _ *rand.Rand) float64 { return 5 * (1 - at) }, false},
		{"a slow leak", func(at float64, _ *rand.Rand) float64 { return 2 * at }, true},
		{"a leak under noise", func(at float64, random *rand.Rand) float64 { return 3*at + 2*random.Float64() }, true},
		{"a leak that starts late", func(at float64, _ *rand.Rand) float64 { return 20 * max(0, at-0.66) }, true},
	} {
		for affected, m := range measures {
			random := rand.New(rand.NewPCG(1, 1))
			samples := make([]sample, count)
			for i := range samples {
				samples[i] = usual
				samples[i][affected] += c.added(float64(i)/count, random) * (m.slack + m.slackShare*usual[affected])
			}
			verdicts, err := judge(samples)
			if err != nil {
				t.Fatal(err)
			}
			for i, v := range verdicts {
				if want := c.grew && i == affected; v.grew() != want {
					t.Errorf("%s in %s: grew is %t for %v", c.name, m.name, !want, v)
				}
			}
		}
	}
}

func TestTheJudgeRefusesToPassWithoutEvidence(t *testing.T) {
	if _, err := judge([]sample{{1, 1, 1, 1, 1}}); err == nil {
		t.Error("one sample was judged")
	}
	if _, err := judge(make([]sample, leastSamples)); err == nil {
		t.Error("samples of zero were judged")
	}
}

//go:build interop

package interop

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestKcat(t *testing.T) {
	t.Parallel()
	testAcrossKills(t, kcat{}, allCodecs...)
}

// kcat is further flags.
type kcat []string

func (flags kcat) produce(ctx context.Context, addr, codec string, records []record) error {
	argv := append([]string{"kcat", "-P", "-b", addr, "-t", topic, "-K", "\t"}, flags...)
	if codec != "" {
		argv = append(argv, "-z", codec)
	}
	for header := range strings.SplitSeq(records[0].headers, ",") {
		argv = append(argv, "-H", strings.Replace(header, ":", "=", 1))
	}
	var input strings.Builder
	for _, r := range records {
		fmt.Fprintf(&input, "%s\t%s\n", r.key, r.value)
	}
	_, err := run(ctx, input.String(), argv...)
	return err
}

func (flags kcat) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	// Without -E, kcat exits as soon as its only broker is down.
	records, err := parseOutput(run(ctx, "", slices.Concat([]string{"kcat"}, flags, []string{"-b", addr, "-E", "-c", strconv.Itoa(count),
		"-X", "auto.offset.reset=earliest", "-f", `Partition:%p\tOffset:%o\t%h\t%k\t%s\n`, "-G", group, topic})...))
	for i := range records {
		records[i].headers = strings.ReplaceAll(records[i].headers, "=", ":")
	}
	return records, err
}

//go:build interop

package interop

import (
	"context"
	"slices"
	"strconv"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestSpring(t *testing.T) {
	t.Parallel()
	_, err := run(t.Context(), "", "mvn", "--batch-mode", "--quiet", "--file", "spring/pom.xml", "compile")
	fixture.Must(t, "build the Spring program", err)
	testAcrossKills(t, spring{})
}

type spring struct{}

func (spring) run(ctx context.Context, addr, input string, args ...string) (string, error) {
	return run(ctx, input, slices.Concat(
		[]string{harness.Java()},
		harness.LightJVMFlags(),
		[]string{
			"-cp", "spring/target/classes:spring/target/dependency/*", "io.penstock.interop.Application",
			"--spring.kafka.bootstrap-servers=" + addr, "--topic=" + topic,
		},
		args,
	)...)
}

func (s spring) produce(ctx context.Context, addr, codec string, records []record) error {
	args := []string{"--spring.profiles.active=produce"}
	if codec != "" {
		args = append(args, "--spring.kafka.producer.compression-type="+codec)
	}
	_, err := s.run(ctx, addr, formatLines(records), args...)
	return err
}

func (s spring) consume(ctx context.Context, addr string, count int) ([]stored, error) {
	return parseOutput(s.run(ctx, addr, "", "--spring.profiles.active=consume", "--count="+strconv.Itoa(count),
		"--spring.kafka.consumer.group-id="+group, "--spring.kafka.consumer.auto-offset-reset=earliest"))
}

//go:build interop

package interop

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// builds holds a func() error for each target of ./Makefile that a test has asked for.
var builds sync.Map

// build brings a target up to date. It has no time limit, as it may download.
func build(t *testing.T, target string) {
	t.Helper()
	once, _ := builds.LoadOrStore(target, sync.OnceValue(func() error {
		_, err := run(context.Background(), "", "make", target)
		return err
	}))
	built, _ := once.(func() error)
	fixture.Must(t, "build "+target, built())
}

// run runs a command-line client and returns its standard output.
func run(ctx context.Context, input string, argv ...string) (string, error) {
	cmd := harness.Command(argv...)
	cmd.Stdin = strings.NewReader(input)
	stdout, _, err := harness.Run(ctx, cmd)
	return stdout, err
}

// java returns the command line of a JVM. Native libraries are unpacked into a
// directory that goes with the test, as a JVM that is killed leaves them behind.
func java(t *testing.T, classpath string, args ...string) []string {
	return slices.Concat([]string{harness.Java()}, harness.LightJVMFlags(), []string{
		"--enable-native-access=ALL-UNNAMED", "-Djava.io.tmpdir=" + t.TempDir(),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.log.org.apache.kafka.clients.NetworkClient=error", // or each kill fills the log
		"-cp", classpath,
	}, args)
}

// classpath returns the jars of one of the Maven projects here, built if need be.
func classpath(t *testing.T, project string) string {
	t.Helper()
	build(t, project)
	return project + "/target/app.jar:" + project + "/target/dependency/*"
}

// service is an application that runs until it is told to stop.
type service struct {
	*harness.Child
	t       *testing.T
	logPath string
}

// startService kills argv when the test ends, and shows its output if the test failed.
func startService(t *testing.T, argv ...string) *service {
	t.Helper()
	s := &service{t: t, logPath: filepath.Join(t.TempDir(), "output")}
	log, err := os.Create(s.logPath)
	fixture.Must(t, "create a log", err)
	defer log.Close()
	cmd := harness.Command(argv...)
	cmd.Stdout, cmd.Stderr = log, log
	s.Child, err = harness.StartChild(cmd)
	fixture.Must(t, "start "+argv[0], err)
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			const shownBytes = 32 << 10
			output := s.output()
			t.Logf("the application printed:\n%s", output[max(0, len(output)-shownBytes):])
		}
	})
	return s
}

func (s *service) output() string {
	output, err := os.ReadFile(s.logPath)
	fixture.Must(s.t, "read the application's output", err)
	return string(output)
}

// await is fixture.Eventually, but gives up as soon as the service has exited.
func (s *service) await(what string, check func() error) {
	s.t.Helper()
	fixture.Eventually(s.t, what, func() error {
		if !s.Running() {
			s.t.Fatalf("the application exited before %s", what)
		}
		return check()
	})
}

func (s *service) stop() {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	_, err := s.Wait(fixture.Context(s.t))
	fixture.Must(s.t, "stop the application", err)
}

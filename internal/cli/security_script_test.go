package cli_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
)

// These scripts are super users at $PENSTOCK_BROKER. $GUARDED is a listener with SASL_SSL, or in
// mutual/ with mutual TLS. $CA signed the broker's certificate, $CERT and $KEY are ann's, and $STRANGER has another authority.
func TestSecurityScripts(t *testing.T) {
	for dir, protocol := range map[string]string{"sasl": "SASL_SSL", "mutual": "SSL"} {
		t.Run(dir, func(t *testing.T) {
			runScripts(t, "testdata/"+dir, func(t testing.TB, env *testscript.Env) []*brokertest.Broker {
				authority := certstest.NewAuthority(t)
				settings := brokertest.GuardedBy(protocol, authority)
				settings["listener.name.guarded.plain.sasl.jaas.config"] = "org.apache.kafka.common.security.plain.PlainLoginModule required;"
				if protocol == "SSL" {
					settings["ssl.client.auth"] = "required"
				}
				s, ann := brokertest.StartSecured(t, settings), authority.Issue("ann")
				env.Setenv("GUARDED_kafka", s.SASLAddr)
				env.Setenv("GUARDED_native", s.NativeSASLAddr)
				env.Vars = append(env.Vars, "CA="+authority.CAFile, "CERT="+ann.CertFile, "KEY="+ann.KeyFile, "STRANGER="+certstest.NewAuthority(t).Issue("ann").StoreFile)
				return []*brokertest.Broker{s.Broker}
			})
		})
	}
}

// typing LINE,LINE... ARGS... runs penstock with a terminal of its own, types a line at each prompt, and gives what appeared there.
func typing(ts *testscript.TestScript, fails bool, args []string) {
	screen, device := openTerminal(ts)
	defer screen.Close()
	cmd := exec.Command("penstock", args[1:]...)
	for _, name := range []string{"PENSTOCK_BROKER", "PENSTOCK_PROTOCOL", "GORACE"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	ts.Check(cmd.Start())
	ts.Check(device.Close())
	defer time.AfterFunc(brokertest.Timeout, func() { _ = cmd.Process.Kill() }).Stop()

	var shown bytes.Buffer
	for i, line := range strings.Split(args[0], ",") {
		for bytes.Count(shown.Bytes(), []byte(": ")) <= i {
			_, err := io.CopyN(&shown, screen, 1)
			ts.Check(err)
		}
		for deadline := time.Now().Add(brokertest.Timeout); echoes(ts, screen) && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		_, err := fmt.Fprintln(screen, line)
		ts.Check(err)
	}
	_, _ = shown.ReadFrom(screen) // ends with EIO once the command has exited
	_, _ = io.WriteString(ts.Stdout(), strings.ReplaceAll(shown.String(), "\r\n", "\n"))
	if err := cmd.Wait(); (err != nil) != fails {
		ts.Fatalf("the command ended with %v", err)
	}
}

func echoes(ts *testscript.TestScript, screen *os.File) bool {
	state, err := unix.IoctlGetTermios(int(screen.Fd()), unix.TCGETS)
	ts.Check(err)
	return state.Lflag&unix.ECHO != 0
}

func openTerminal(ts *testscript.TestScript) (screen, device *os.File) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	ts.Check(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	ts.Check(err)
	device, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	ts.Check(err)
	return screen, device
}

package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const systemctlTimeout = 5 * time.Second

// service is what systemd says of the unit. Its limits and sandbox are not those of the operator's shell.
type service struct{ properties map[string]string }

// findService returns nil unless penstock.service is started with that configuration file.
func findService(ctx context.Context, file string) *service {
	if _, err := os.Stat("/run/systemd/system"); err != nil || file == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, systemctlTimeout)
	defer cancel()
	shown, _ := exec.CommandContext(ctx, "systemctl", "show", "penstock.service").Output() // then nothing matches
	return parseService(string(shown), file)
}

func parseService(shown, file string) *service {
	s := &service{map[string]string{}}
	for line := range strings.SplitSeq(shown, "\n") {
		name, value, _ := strings.Cut(line, "=")
		s.properties[name] = value
	}
	file, _ = filepath.Abs(file)
	if words := strings.Fields(s.properties["ExecStart"]); !slices.Contains(words, file) && !slices.Contains(words, "--config="+file) {
		return nil
	}
	return s
}

// limit is false for one that is not set, or is "infinity".
func (s *service) limit(name string) (uint64, bool) {
	value, err := strconv.ParseUint(s.properties[name], 10, 64)
	return value, err == nil
}

// makes reports whether systemd creates the directory, or one above it, at each start.
func (s *service) makes(dir string) bool {
	return s.lists("StateDirectory", "/var/lib", dir) || s.lists("RuntimeDirectory", "/run", dir)
}

func (s *service) lists(property, base, dir string) bool {
	return slices.ContainsFunc(strings.Fields(s.properties[property]), func(listed string) bool {
		return within(dir, filepath.Join(base, strings.TrimLeft(listed, "-+")))
	})
}

func within(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path+"/", strings.TrimSuffix(dir, "/")+"/") })
}

func (e *exam) checkService() {
	const check = "service"
	s := e.service
	if s == nil {
		return
	}
	before := len(e.findings)
	if runsAs, caller := cmp.Or(s.properties["User"], "root"), userName(os.Geteuid()); runsAs != caller {
		e.warn(check, fmt.Sprintf("penstock.service runs as %s, but permissions are judged here for %s", runsAs, caller),
			fmt.Sprintf("run: sudo -u %s penstock doctor --config %s", runsAs, e.plan.File))
	}
	dir := e.plan.Options.DataDir
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(s.properties["WorkingDirectory"], dir)
		e.warn(check, fmt.Sprintf("the data directory is relative, so penstock.service uses %s whatever is checked here", dir), "set log.dirs="+dir)
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	switch {
	case s.properties["ProtectHome"] == "yes" && within(dir, "/home", "/root", "/run/user"):
		e.fail(check, fmt.Sprintf("penstock.service cannot see %s, which is in a home directory", dir), "move the data, such as to /var/lib/penstock/data, and set log.dirs")
	case s.properties["ProtectSystem"] == "strict" && !s.makes(dir) && !s.lists("ReadWritePaths", "/", dir):
		e.fail(check, fmt.Sprintf("penstock.service may not write to %s", dir),
			fmt.Sprintf("set log.dirs=/var/lib/penstock/data; or create the directory, run 'systemctl edit penstock' and add ReadWritePaths=%s under [Service]", dir))
	case len(e.findings) == before:
		e.pass(check, "penstock.service uses this file and may write to "+dir)
	}
}

//go:build dist

package main

import (
	"debug/elf"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	settings   = "/etc/penstock/server.properties"
	asNobody   = "setpriv --reuid=nobody --regid=nogroup --clear-groups "
	asPenstock = "setpriv --reuid=penstock --regid=penstock --clear-groups "
	doctor     = asPenstock + "penstock doctor --config " + settings
	mainPID    = "$(systemctl show --value --property=MainPID penstock)"
)

func TestRelease(t *testing.T) {
	requireTools(t)
	t.Chdir("../..")
	shared := t.TempDir()
	fixture.Must(t, "share", os.Chmod(shared, 0o755))
	fixture.Must(t, "build", run("1.0.0-rc1", []string{"amd64", "arm64"}, shared+"/old"))
	fixture.Must(t, "build", run("1.0.0", []string{runtime.GOARCH}, shared+"/new"))

	t.Run("the same commit gives the same bytes", func(t *testing.T) {
		again := t.TempDir()
		fixture.Must(t, "build", run("1.0.0", []string{runtime.GOARCH}, again))
		onHost(t, "diff", shared+"/new/"+checksumsName, again+"/"+checksumsName)
	})
	for name, test := range map[string]func(*machine){
		"deb": testDeb, "rpm": testRPM, "archives": testArchives, "sandbox": testSandbox, "go install": testGoInstall,
	} {
		t.Run(name, func(t *testing.T) { test(boot(t, shared)) })
	}
}

const (
	oldDeb = "/mnt/old/*_$(dpkg --print-architecture).deb"
	newDeb = "/mnt/new/*.deb"
)

// mainJob writes a record, restarts the broker gently and by force, and reads it back.
func (m *machine) mainJob(penstock string) {
	m.t.Helper()
	m.run("echo hello | " + asNobody + penstock + " produce greetings; systemctl restart penstock")
	m.run("echo again | " + asNobody + penstock + " produce greetings --protocol kafka; kill -9 " + mainPID)
	fixture.Eventually(m.t, "systemd to start the broker again", func() error {
		_, err := m.try(`test "$(systemctl show --value --property=NRestarts penstock)" = 1; systemctl is-active penstock`)
		return err
	})
	m.wantGreetings(penstock)
	if user := m.run("stat --format=%U /proc/" + mainPID); user == "root" {
		m.t.Error("the broker runs as root")
	}
}

func (m *machine) wantGreetings(penstock string) {
	m.t.Helper()
	for _, protocol := range []string{"native", "kafka"} {
		m.want(asNobody+penstock+" consume greetings --from-beginning --until-end --protocol "+protocol, "hello\nagain")
	}
}

// packageLife installs, upgrades, removes and installs again, each by the given script.
func (m *machine) packageLife(install, upgrade, remove, reinstall string) {
	m.t.Helper()
	m.want(install, "systemctl enable --now penstock")
	m.want("systemctl is-active penstock || stat --format='%U:%G %a' "+settings+" /var/lib/penstock", "inactive", "root:penstock 640", "penstock:penstock 750")
	m.want(doctor, "penstock.service uses this file", "penstock.service may open", "can bind", "which leads to it")
	m.run("echo num.partitions=1 >>" + settings + "; systemctl enable --now penstock")
	m.mainJob("penstock")
	m.want(doctor, "the running broker has the Kafka listener", "which leads to it")

	pid := m.run("echo " + mainPID)
	m.want(upgrade, "still runs the previous version")
	m.want("penstock version; tail -1 "+settings+"; systemctl is-enabled penstock; echo pid="+mainPID+".", "penstock 1.0.0 ", "num.partitions=1", "enabled", "pid="+pid+".")
	m.run("systemctl restart penstock")
	m.wantGreetings("penstock")

	pid = m.run("echo " + mainPID)
	m.want(remove, "are kept")
	m.run("test ! -e /usr/bin/penstock; test ! -e /proc/" + pid + "; test ! -L /etc/systemd/system/multi-user.target.wants/penstock.service")
	m.run(reinstall + "; systemctl start penstock")
	m.wantGreetings("penstock")
}

func testDeb(m *machine) {
	m.run("dpkg --compare-versions $(dpkg-deb --field " + oldDeb + " Version) lt $(dpkg-deb --field " + newDeb + " Version)")
	m.packageLife("dpkg --install "+oldDeb, "dpkg --install "+newDeb,
		"dpkg --remove penstock; test -e "+settings+"; dpkg --purge penstock; test ! -e /etc/penstock", "dpkg --install "+newDeb)
	m.want("dpkg --status penstock", "Conffiles:\n "+settings)
	if changed := m.run("dpkg --verify penstock"); changed != "" {
		m.t.Errorf("dpkg --verify:\n%s", changed)
	}
	m.run("bash -n /usr/share/bash-completion/completions/penstock")
	m.want(`zsh -c 'autoload compinit; compinit -D; echo $_comps[penstock]'`, "_penstock")
}

func testRPM(m *machine) {
	// This rpm's database is empty, so it cannot know that the machine has a shell.
	const rpm = "rpm --force-debian --nodeps "
	m.packageLife(rpm+"--install /mnt/old/*.$(uname -m).rpm", rpm+"--upgrade /mnt/new/*.rpm",
		rpm+"--erase penstock; grep -q ^num.partitions=1 "+settings+".rpmsave", rpm+"--install /mnt/new/*.rpm")
	m.run("rpm --checksig /mnt/old/*.rpm; rpm --verify --nodeps penstock")
	m.want(`rpm --query --queryformat '[%{FILENAMES} %{FILEFLAGS:fflags}\n]' penstock`, settings+" cn")
}

func testArchives(m *machine) {
	m.run("cd /mnt/old; sha256sum --check " + checksumsName + "; for archive in *.tar.gz; do tar -C /opt -xf $archive; done")
	for arch, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		binary, err := elf.Open(filepath.Join(m.root, "opt/penstock-1.0.0-rc1-linux-"+arch, "penstock"))
		fixture.Must(m.t, "open the binary", err)
		if binary.Machine != want || binary.Section(".interp") != nil {
			m.t.Errorf("the %s binary is for %v, or is not static", arch, binary.Machine)
		}
		fixture.Must(m.t, "close the binary", binary.Close())
	}

	// As docs/install.md has it.
	m.run(`cd /opt/penstock-*-` + runtime.GOARCH + `
		useradd --system --user-group --home-dir /var/lib/penstock --shell /usr/sbin/nologin penstock
		install penstock /usr/local/bin/
		install -D -m 640 -g penstock server.properties /etc/penstock/server.properties
		install -m 644 penstock.service /etc/systemd/system/
		systemctl enable --now penstock`)
	m.mainJob("penstock")

	// The other architecture takes over the same data.
	foreign := "qemu-aarch64 /opt/penstock-1.0.0-rc1-linux-arm64/penstock"
	if runtime.GOARCH == "arm64" {
		foreign = "qemu-x86_64 /opt/penstock-1.0.0-rc1-linux-amd64/penstock"
	}
	m.run("systemctl stop penstock; rm /etc/systemd/system/penstock.service; systemctl daemon-reload")
	m.serveWithoutUnit("penstock", foreign+" serve --config "+settings)
	m.wantGreetings(foreign)
	m.run(asNobody + foreign + " topic delete greetings")
	m.mainJob(foreign)
}

func (m *machine) serveWithoutUnit(user, command string) {
	m.t.Helper()
	m.run("systemd-run --unit=penstock --uid=" + user + " --working-directory=/tmp --service-type=notify --property=Restart=on-failure " + command)
}

func testGoInstall(m *machine) {
	clone := m.t.TempDir()
	onHost(m.t, "git", "clone", "--quiet", ".", clone)
	_, err := output(clone, []string{"GOBIN=" + m.root + "/usr/local/bin"}, "go", "install", "./cmd/penstock")
	fixture.Must(m.t, "go install", err)
	m.serveWithoutUnit("nobody", "penstock serve")
	m.mainJob("penstock")
}

func testSandbox(m *machine) {
	m.run("dpkg --install " + newDeb)
	if complaints := m.run("systemd-analyze verify penstock.service 2>&1"); complaints != "" {
		m.t.Errorf("systemd-analyze verify:\n%s", complaints)
	}
	m.t.Log(m.run("systemd-analyze security --threshold=20 penstock.service | tail -1; systemd-analyze security --threshold=20 penstock.service >/dev/null"))

	// Kafka's sample settings would lose their data at each stop if the service had a /tmp of its own.
	m.run("cp " + settings + " /root/; echo log.dirs=/tmp/kraft-combined-logs >" + settings + "; if systemctl start penstock; then exit 1; fi")
	m.want("systemctl stop penstock; journalctl --sync; journalctl --unit=penstock", "read-only file system")
	m.want("if "+doctor+"; then exit 1; fi", "ReadWritePaths=/tmp/kraft-combined-logs")

	m.run("cp /root/server.properties " + settings + "; printf '%s\\n' penstock.io=uring " +
		"penstock.native.listen=127.0.0.1:9192,unix:/run/penstock/native >>" + settings + "; systemctl reset-failed; systemctl start penstock")
	pid := m.run("echo " + mainPID)
	m.want("cat /proc/"+pid+"/status; ls -l /proc/"+pid+"/fd", "Seccomp:\t2", "NoNewPrivs:\t1", "CapBnd:\t0000000000000000", "io_uring")
	m.run("echo hello | penstock produce greetings --broker unix:/run/penstock/native; systemctl reload penstock")

	m.run(`systemd-run --unit=load sh -c 'while :; do seq 50000 | penstock produce load; penstock consume load --count 1 --from-beginning; done >/dev/null'`)
	fixture.Eventually(m.t, "a log to be mapped", func() error {
		_, err := m.try("grep 'rw-s.*load-0' /proc/" + pid + "/maps")
		return err
	})
	m.profile()
	m.want("echo pid="+mainPID+".", "pid="+pid+".")
}

// profile runs the profiler as the host's root, since a container may not load probes.
func (m *machine) profile() {
	pid, err := m.firstProcess("system.slice/penstock.service")
	fixture.Must(m.t, "find the broker", err)
	printed, _, err := harness.Run(fixture.Context(m.t), harness.Command("nsenter", "--target", pid, "--net",
		m.root+"/usr/bin/penstock", "profile", "--pid", pid, "--duration", "5s", "--sample", "1", "--json"))
	fixture.Must(m.t, "profile", err)
	var report struct {
		Operations  []struct{ Stages []any }
		Unavailable []any
	}
	fixture.Must(m.t, "read the profile", json.Unmarshal([]byte(printed), &report))
	if len(report.Operations) == 0 || len(report.Operations[0].Stages) == 0 || len(report.Unavailable) > 0 {
		m.t.Errorf("the profiler saw %d operations and lacks %v", len(report.Operations), report.Unavailable)
	}
}

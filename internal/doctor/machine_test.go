package doctor

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/uring"
)

func TestFaultsOfTheConfigurationStillLeaveTheMachineChecked(t *testing.T) {
	e := rig(t, "--set", "num.partitons=3")
	e.run(t.Context())
	want(t, e, "configuration", Failure, "did you mean num.partitions")
	want(t, e, "prefault", OK)

	e = rig(t, "--set", "default.replication.factor=3")
	e.checkConfiguration()
	want(t, e, "configuration", Warning, "runs alone")

	e = rig(t, advertising(":9092", "127.0.0.1:9092")...)
	e.checkConfiguration()
	want(t, e, "configuration", OK) // its notice is left to the check of exposure
}

func TestRing(t *testing.T) {
	for io, status := range map[string]Status{"auto": Warning, "uring": Failure, "epoll": OK} {
		e := rig(t, "--io", io)
		onAlteredThread(t, refusing(unix.SYS_IO_URING_SETUP, unix.EPERM), e.checkRing)
		want(t, e, "io_uring", status, "epoll")
	}
	if e := rig(t); uring.Check() == nil {
		e.checkRing()
		want(t, e, "io_uring", OK, "works")
	}
}

func TestPrefault(t *testing.T) {
	e := rig(t)
	onAlteredThread(t, refusing(unix.SYS_MADVISE, unix.EINVAL), e.checkPrefault)
	want(t, e, "prefault", Warning, "Linux 5.14")
}

func TestWhatTheProfilerNeeds(t *testing.T) {
	e := rig(t)
	e.root = fakeRoot(t, nil)
	e.checkKernel()
	want(t, e, "btf", Warning, "CONFIG_DEBUG_INFO_BTF")
	want(t, e, "uprobes", Warning, "CONFIG_UPROBE_EVENTS")

	requireRoot(t)
	if err := tryUprobe(); err != nil {
		lack(t, "uprobes: "+err.Error())
	}
	e = rig(t)
	e.checkKernel()
	want(t, e, "btf", OK)
	want(t, e, "uprobes", OK, "attached")

	e = rig(t)
	onAlteredThread(t, unprivileged, e.checkUprobes)
	want(t, e, "uprobes", OK, "only root")

	e = rig(t)
	onAlteredThread(t, refusing(unix.SYS_PERF_EVENT_OPEN, unix.EPERM), e.checkUprobes)
	want(t, e, "uprobes", Warning, "lockdown")
}

func TestDescriptors(t *testing.T) {
	var before unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &before))
	t.Cleanup(func() { must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &before)) })
	for limit, status := range map[uint64]Status{leastDescriptors - 1: Failure, 1024: Warning, wantedDescriptors: OK} {
		if limit <= before.Max {
			e := rig(t)
			must(t, unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: before.Max}))
			e.checkDescriptors()
			want(t, e, "descriptors", status, "a broker started from here")
		}
	}
}

func TestSysctls(t *testing.T) {
	e := rig(t)
	e.root = fakeRoot(t, map[string]string{"proc/sys/vm/max_map_count": "4096\n", "proc/sys/net/core/somaxconn": "4096\n"})
	e.checkLimits()
	want(t, e, "mappings", Warning, "is 4096", "sysctl -w vm.max_map_count=65530")
	want(t, e, "backlog", OK)

	requireRoot(t)
	e = rig(t)
	onAlteredThread(t, func() error {
		if err := ownNetwork(); err != nil {
			return err
		}
		return os.WriteFile("/proc/sys/net/core/somaxconn", []byte("128"), 0)
	}, e.checkLimits)
	want(t, e, "backlog", Warning, "is 128")
}

func TestMemory(t *testing.T) {
	const large = "MemTotal: 8388608 kB\n"
	for _, c := range []struct {
		status Status
		says   string
		files  map[string]string
	}{
		{Warning, "the machine has 256 MiB", map[string]string{"proc/meminfo": "MemTotal: 262144 kB\n"}},
		{OK, "the machine has 8.0 GiB", map[string]string{"proc/meminfo": large, "proc/1/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}},
		{Warning, "the cgroup allows 128 MiB", map[string]string{
			"proc/meminfo": large, "proc/1/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "1073741824\n", "sys/fs/cgroup/a/memory.high": "134217728\n",
		}},
		{OK, "the cgroup allows 2.0 GiB", map[string]string{
			"proc/meminfo": large, "proc/1/cgroup": "4:memory:/hidden\n1:cpu:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "2147483648\n",
		}},
	} {
		e := rig(t)
		e.root = fakeRoot(t, c.files)
		e.checkMemory()
		want(t, e, "memory", c.status, c.says)
	}
}

// "make test-dist" asks a real systemd.
func TestTheUnitsSandboxAndLimitsCount(t *testing.T) {
	const file = "/etc/penstock/server.properties"
	const shown = "ExecStart={ path=/usr/bin/penstock ; argv[]=/usr/bin/penstock serve --config " + file + " ; ignore_errors=no }\n" +
		"ProtectSystem=strict\nProtectHome=yes\nStateDirectory=penstock\nReadWritePaths=/srv/a -/srv/b\nWorkingDirectory=/var/lib/penstock\n" +
		"LimitNOFILE=2000\nMemoryMax=104857600\nMemoryHigh=infinity\n"
	if parseService(shown, "/etc/other.properties") != nil {
		t.Error("the unit was taken for that of another file")
	}
	for dir, status := range map[string]Status{
		"/var/lib/penstock/data": OK, "/srv/b/logs": OK, "data": Warning, "/var/lib/penstock2": Failure, "/home/kafka": Failure,
	} {
		e := rig(t, "--data-dir", dir)
		e.service = parseService(shown+"User="+userName(os.Geteuid()), file)
		e.checkService()
		want(t, e, "service", status, dir)
	}
	e := rig(t)
	e.service = parseService(shown+"User=penstock-test", file)
	e.checkService()
	e.checkLimits()
	want(t, e, "service", Warning, "sudo -u penstock-test")
	want(t, e, "descriptors", Warning, "penstock.service may open 2000")
	want(t, e, "memory", Warning, "100 MiB")
}

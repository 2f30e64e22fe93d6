package profile

import (
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"sync"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/profile/bpf"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

// probes is the programs that are in the kernel, and their attachments.
type probes struct {
	*ebpf.Collection
	slow  *ringbuf.Reader
	links links
	// started is on the programs' clock.
	started time.Duration

	followsReactors, timesFaults bool
}

// attach returns nil if not even the markers can be had.
func attach(broker *process, o Options) (*probes, []report.Gap) {
	if gaps := missingForMarkers(broker); len(gaps) > 0 {
		return nil, gaps
	}
	p := &probes{}
	gaps, err := p.load(o)
	if err != nil {
		return nil, []report.Gap{refusedGap(stagesLost, "load the eBPF programs", err)}
	}
	if p.followsReactors {
		gaps = append(gaps, p.attachKernel(o.SampleEvery != 1)...)
	}
	if err := p.attachMarkers(broker, o.SampleEvery); err != nil {
		p.close()
		return nil, []report.Gap{refusedGap(stagesLost, "attach a uprobe", err)}
	}
	return p, gaps
}

func (p *probes) load(o Options) (gaps []report.Gap, err error) {
	_ = rlimit.RemoveMemlock() // only older kernels need it, and loading tells
	spec, err := bpf.LoadProfile()
	if err != nil {
		return nil, err
	}
	var path bpf.ProfileSocketPath
	types := btf.NewCache()
	kernel, err := types.Kernel()
	if p.followsReactors = err == nil; err != nil {
		gaps = append(gaps, btfGap(err))
	} else if path, err = findSocketPath(kernel); err != nil {
		gaps = append(gaps, refusedGap(arrivalLost, "describe its sockets as expected", err))
	}
	if err := errors.Join(
		spec.Variables[bpf.ProfileVarSlowNs].Set(uint64(o.Slow)),
		spec.Variables[bpf.ProfileVarSocketPath].Set(path),
		spec.Variables[bpf.ProfileVarCallSlotOf].Set(callSlots()),
	); err != nil {
		return nil, err
	}

	if p.followsReactors {
		if p.Collection, err = ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{Cache: types}); err != nil {
			gaps, p.followsReactors = append(gaps, refusedGap(reactorsLost, "load the programs for its tracepoints", err)), false
		}
	}
	if !p.followsReactors {
		for name, program := range spec.Programs {
			if program.Type != ebpf.Kprobe { // which is also the type for uprobes
				delete(spec.Programs, name)
			}
		}
		if p.Collection, err = ebpf.NewCollection(spec); err != nil {
			return nil, err
		}
	}
	if p.slow, err = ringbuf.NewReader(p.Maps[bpf.ProfileMapSlow]); err != nil {
		p.Close()
	}
	return gaps, err
}

func (p *probes) attachKernel(sampling bool) []report.Gap {
	var timer *syscallTimer
	var err error
	if p.links, err = p.attachTracepoints(bpf.ProfileProgOnSwitch, bpf.ProfileProgOnWakeup); err == nil {
		timer, err = startSyscallTimer(p, sampling)
	}
	if err != nil {
		p.links.close()
		p.followsReactors = false
		return []report.Gap{refusedGap(reactorsLost, "attach to a tracepoint", err)}
	}
	p.links = append(p.links, timer)
	// The ends first, so that no fault begins and is never seen to end.
	for _, event := range []struct {
		config  uint64
		program string
	}{
		{unix.PERF_COUNT_SW_PAGE_FAULTS_MIN, bpf.ProfileProgOnFaultReturn},
		{unix.PERF_COUNT_SW_PAGE_FAULTS_MAJ, bpf.ProfileProgOnFaultReturn},
		{unix.PERF_COUNT_SW_PAGE_FAULTS, bpf.ProfileProgOnFault},
	} {
		if err := p.attachSoftwareEvent(event.config, p.Programs[event.program]); err != nil {
			return []report.Gap{refusedGap(faultsLost, "open a perf event", err)}
		}
	}
	p.timesFaults = true
	return nil
}

func (p *probes) attachTracepoints(programs ...string) (all links, err error) {
	for _, name := range programs {
		attached, err := link.AttachTracing(link.TracingOptions{Program: p.Programs[name]})
		if err != nil {
			all.close()
			return nil, err
		}
		all = append(all, attached)
	}
	return all, nil
}

// attachSoftwareEvent runs a program at each occurrence, on every processor.
func (p *probes) attachSoftwareEvent(config uint64, program *ebpf.Program) error {
	processors, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	event := unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: config, Sample: 1}
	event.Size = uint32(unsafe.Sizeof(event))
	for processor := range processors {
		fd, err := unix.PerfEventOpen(&event, -1, processor, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if errors.Is(err, unix.ENODEV) { // it is offline
			continue
		}
		if err != nil {
			return err
		}
		p.links = append(p.links, os.NewFile(uintptr(fd), "perf event"))
		if err := unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, program.FD()); err != nil {
			return err
		}
	}
	return nil
}

// attachMarkers sets the switch last, so that the broker marks nothing in vain.
func (p *probes) attachMarkers(broker *process, sampleEvery int) error {
	executable, err := link.OpenExecutable(broker.executable())
	if err != nil {
		return err
	}
	wanted := probe.SwitchAdaptive
	if sampleEvery > 0 {
		wanted = bits.TrailingZeros(uint(sampleEvery))
	}
	for _, site := range []struct {
		position int
		program  string
	}{{broker.sites.Marker, bpf.ProfileProgOnMarker}, {broker.sites.Switch(wanted), bpf.ProfileProgOnSwitchSite}} {
		p.started = monotonicNow()
		attached, err := executable.Uprobe("penstock_marker", p.Programs[site.program], &link.UprobeOptions{Address: uint64(site.position), PID: broker.pid})
		if err != nil {
			return err
		}
		p.links = append(p.links, attached)
	}
	return nil
}

type links []io.Closer

// close closes the links side by side, as each waits for the kernel's grace periods.
func (l *links) close() {
	var closing sync.WaitGroup
	for _, attached := range *l {
		closing.Go(func() { _ = attached.Close() }) // exiting would do the same
	}
	closing.Wait()
	*l = nil
}

func (p *probes) close() {
	p.links.close()
	_ = p.slow.Close() // exiting would do the same
	p.Close()
}

func monotonicNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
	return time.Duration(now.Nano())
}

// findSocketPath finds the way from a thread to the time of a socket's last packet.
func findSocketPath(kernel *btf.Spec) (bpf.ProfileSocketPath, error) {
	var failure error
	offset := func(structure, field string) uint32 {
		candidates, _ := kernel.AnyTypesByName(structure) // none, if it fails
		for _, candidate := range candidates {
			if at, found := findField(candidate, field); found {
				return at
			}
		}
		failure = fmt.Errorf("struct %s has no field %s", structure, field)
		return 0
	}
	path := bpf.ProfileSocketPath{
		TaskFiles: offset("task_struct", "files"), FilesTable: offset("files_struct", "fdt"), TableFiles: offset("fdtable", "fd"),
		FileSocket: offset("file", "private_data"), SocketSock: offset("socket", "sk"),
		SockProtocol: offset("sock", "sk_protocol"), TcpStamp: offset("tcp_sock", "tcp_mstamp"),
	}
	if failure != nil {
		return bpf.ProfileSocketPath{}, failure
	}
	return path, nil
}

func findField(in btf.Type, name string) (offsetBytes uint32, found bool) {
	var members []btf.Member
	switch composite := btf.UnderlyingType(in).(type) {
	case *btf.Struct:
		members = composite.Members
	case *btf.Union:
		members = composite.Members
	}
	for _, member := range members {
		if member.Name == name {
			return member.Offset.Bytes(), true
		}
		if member.Name != "" {
			continue
		}
		if inner, found := findField(member.Type, name); found {
			return member.Offset.Bytes() + inner, true
		}
	}
	return 0, false
}

package doctor

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/uring"
	"github.com/penstock-broker/penstock/netloop"
)

func (e *exam) checkKernel() {
	e.checkRing()
	e.checkPrefault()
	e.checkBTF()
	e.checkUprobes()
}

func (e *exam) checkRing() {
	const (
		check = "io_uring"
		fix   = "use Linux 6.1 or later with kernel.io_uring_disabled=0, and in a container a seccomp profile that allows io_uring; or choose --io epoll"
	)
	if e.plan.Options.IO == netloop.IOEpoll {
		e.pass(check, "not needed, since the reactors are to use epoll")
	} else if err := uring.Check(); err == nil {
		e.pass(check, "works")
	} else if e.plan.Options.IO == netloop.IOUring {
		e.fail(check, fmt.Sprintf("is demanded, but does not work: %v", err), fix)
	} else {
		e.warn(check, fmt.Sprintf("does not work, so the reactors will use epoll: %v", err), fix)
	}
}

func (e *exam) checkPrefault() {
	const check = "prefault"
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err == nil {
		err = errors.Join(unix.Madvise(page, unix.MADV_POPULATE_WRITE), unix.Munmap(page))
	}
	if err != nil {
		e.warn(check, fmt.Sprintf("MADV_POPULATE_WRITE does not work (%v), so each append costs a system call", err), "use Linux 5.14 or later")
		return
	}
	e.pass(check, "MADV_POPULATE_WRITE works")
}

func (e *exam) checkBTF() {
	const check = "btf"
	if _, err := btf.LoadSpec(filepath.Join(e.root, "sys/kernel/btf/vmlinux")); err != nil {
		e.warn(check, fmt.Sprintf("'penstock profile' cannot show the kernel's part in a request: %v", err),
			"boot a kernel with CONFIG_DEBUG_INFO_BTF=y or, in a container, profile from the host")
		return
	}
	e.pass(check, "the kernel describes its types")
}

func (e *exam) checkUprobes() {
	const check, lost = "uprobes", "'penstock profile' cannot time requests: "
	if _, err := os.Stat(filepath.Join(e.root, "sys/bus/event_source/devices/uprobe/type")); err != nil {
		e.warn(check, lost+"the kernel offers no uprobes", "boot a kernel with CONFIG_UPROBE_EVENTS=y or, in a container, profile from the host")
		return
	}
	switch err := tryUprobe(); {
	case err == nil:
		e.pass(check, "one was attached")
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0:
		e.pass(check, "the kernel offers them; only root can try one")
	default:
		e.warn(check, lost+err.Error(),
			"profile as the host's root, on a kernel with CONFIG_BPF_SYSCALL=y and CONFIG_BPF_EVENTS=y that is not in lockdown")
	}
}

// tryUprobe attaches an empty program to this process's entry point, which never runs again.
func tryUprobe() error {
	const self = "/proc/self/exe"
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.Kprobe, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}})
	if err != nil {
		return err
	}
	defer program.Close()
	file, err := elf.Open(self)
	if err != nil {
		return err
	}
	defer file.Close()
	options := &link.UprobeOptions{PID: os.Getpid()}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_LOAD && file.Entry-segment.Vaddr < segment.Filesz {
			options.Address = file.Entry - segment.Vaddr + segment.Off
		}
	}
	executable, err := link.OpenExecutable(self)
	if err != nil {
		return err
	}
	attached, err := executable.Uprobe("entry", program, options)
	if err != nil {
		return err
	}
	return attached.Close()
}

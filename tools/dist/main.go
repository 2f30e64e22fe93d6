// Command dist builds what a release consists of: an archive, a .deb and an .rpm
// for each architecture, and their checksums. "make dist" runs it from the repository's root.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	// nfpm is built outside this module, so that its dependencies stay out of go.mod.
	nfpmPackage     = "github.com/goreleaser/nfpm/v2/cmd/nfpm"
	nfpmVersion     = "v2.46.3"
	versionVariable = "github.com/penstock-broker/penstock/internal/cli.release"
	checksumsName   = "SHA256SUMS"
)

func main() {
	version := flag.String("version", "", "the release's `VERSION`; from git unless set")
	architectures := flag.String("arch", "amd64,arm64", "the architectures, as `GOARCH,...`")
	out := flag.String("out", "bin/dist", "`DIR` to write to")
	flag.Parse()
	if err := run(*version, strings.Split(*architectures, ","), *out); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// builder makes the files of one release.
type builder struct {
	release
	stage, out string // absolute
	nfpm       string
}

func run(version string, architectures []string, out string) (err error) {
	b := &builder{}
	if b.release, err = findRelease(".", version); err != nil {
		return err
	}
	if b.out, err = filepath.Abs(out); err != nil {
		return err
	}
	if b.nfpm, err = installNfpm(); err != nil {
		return err
	}
	if b.stage, err = os.MkdirTemp("", "penstock-dist"); err != nil {
		return err
	}
	defer os.RemoveAll(b.stage)
	if err := b.stageCommonFiles(); err != nil {
		return err
	}
	if err := os.MkdirAll(b.out, 0o755); err != nil {
		return err
	}
	var names []string
	for _, arch := range architectures {
		built, err := b.build(arch)
		if err != nil {
			return fmt.Errorf("%s: %w", arch, err)
		}
		names = append(names, built...)
	}
	if err := writeChecksums(b.out, names); err != nil {
		return err
	}
	for _, name := range append(names, checksumsName) {
		fmt.Println(filepath.Join(out, name))
	}
	return nil
}

func installNfpm() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "penstock", "nfpm-"+nfpmVersion)
	program := filepath.Join(dir, "nfpm")
	if _, err := os.Stat(program); err != nil {
		_, err = output(".", []string{"GOBIN=" + dir, "CGO_ENABLED=0", "GOOS=", "GOARCH="}, "go", "install", nfpmPackage+"@"+nfpmVersion)
		return program, err
	}
	return program, nil
}

// stageCommonFiles gathers what is the same on every architecture.
func (b *builder) stageCommonFiles() error {
	for from, to := range map[string]string{"tools/dist/files": "files", "docs": "manual/docs"} {
		if err := os.CopyFS(filepath.Join(b.stage, to), os.DirFS(from)); err != nil {
			return err
		}
	}
	for from, to := range map[string]string{
		"README.md": "manual/README.md", "tools/dist/nfpm.yaml": "nfpm.yaml",
		"tools/monitoring/alerts.yml":     "manual/tools/monitoring/alerts.yml",
		"tools/monitoring/dashboard.json": "manual/tools/monitoring/dashboard.json",
	} {
		content, err := os.ReadFile(from)
		if err != nil {
			return err
		}
		if err := b.stageFile(to, content); err != nil {
			return err
		}
	}
	// A binary for this machine, whatever the release is for.
	if err := b.compile(""); err != nil {
		return err
	}
	for _, shell := range []string{"bash", "fish", "zsh"} {
		script, err := output(b.stage, nil, "./penstock", "completion", shell)
		if err != nil {
			return err
		}
		if err := b.stageFile("completions/penstock."+shell, []byte(script)); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) stageFile(name string, content []byte) error {
	path := filepath.Join(b.stage, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// compile keeps the symbol table for perf, and drops the debugging data, which is a third of the file.
func (b *builder) compile(arch string) error {
	_, err := output(".", []string{"CGO_ENABLED=0", "GOOS=linux", "GOARCH=" + arch}, "go", "build", "-trimpath",
		"-ldflags", "-w -X "+versionVariable+"="+b.version, "-o", filepath.Join(b.stage, "penstock"), "./cmd/penstock")
	return err
}

// build returns the names of the files that it wrote.
func (b *builder) build(arch string) ([]string, error) {
	rpmArch, known := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	if !known {
		return nil, errors.New("an architecture must be amd64 or arm64")
	}
	if err := b.compile(arch); err != nil {
		return nil, err
	}
	if err := b.settleStage(); err != nil {
		return nil, err
	}
	folder := fmt.Sprintf("penstock-%s-linux-%s", b.version, arch)
	archive := folder + ".tar.gz"
	if err := writeArchive(filepath.Join(b.out, archive), folder, b.stage, b.date); err != nil {
		return nil, err
	}
	deb := fmt.Sprintf("penstock_%s-1_%s.deb", b.packageVersion(), arch)
	rpm := fmt.Sprintf("penstock-%s-1.%s.rpm", b.packageVersion(), rpmArch)
	environment := []string{"PACKAGE_ARCH=" + arch, "PACKAGE_VERSION=" + b.packageVersion(), "SOURCE_DATE_EPOCH=" + strconv.FormatInt(b.date.Unix(), 10)}
	for _, name := range []string{deb, rpm} {
		if _, err := output(b.stage, environment, b.nfpm, "package", "--target", filepath.Join(b.out, name)); err != nil {
			return nil, err
		}
	}
	return []string{archive, deb, rpm}, nil
}

// settleStage takes the builder's clock and umask out of the files, so that one commit always gives the same bytes.
func (b *builder) settleStage() error {
	return filepath.WalkDir(b.stage, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == b.stage {
			return err
		}
		mode := fs.FileMode(0o644)
		if entry.IsDir() || entry.Name() == "penstock" {
			mode = 0o755
		}
		if err := os.Chmod(path, mode); err != nil {
			return err
		}
		return os.Chtimes(path, b.date, b.date)
	})
}

func writeChecksums(dir string, names []string) error {
	var lines []byte
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		lines = fmt.Appendf(lines, "%x  %s\n", sha256.Sum256(content), name)
	}
	return os.WriteFile(filepath.Join(dir, checksumsName), lines, 0o644)
}

// output runs a program in dir, with further variables, and returns its standard output.
func output(dir string, environment []string, argv ...string) (string, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	var complaints strings.Builder
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), environment...), &complaints
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", strings.Join(argv, " "), err, printed, &complaints)
	}
	return string(printed), nil
}

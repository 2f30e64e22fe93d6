// Package mutant plants a bug in a build without touching the source, to show
// that a test harness catches it. Only tests use it.
package mutant

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Mutation replaces one piece of one source file.
type Mutation struct {
	Name     string
	File     string // from the root of the module
	Old, New string
}

// Check returns an error unless Old occurs exactly once in File, as it may cease to when the code changes.
func (m Mutation) Check() error {
	_, _, err := m.mutate()
	return err
}

// Overlay writes the mutated file into dir, and returns the value for the
// -overlay flag of go build or go test. Each mutation needs a dir of its own.
func (m Mutation) Overlay(dir string) (string, error) {
	original, source, err := m.mutate()
	if err != nil {
		return "", err
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	mutated, overlay := filepath.Join(dir, filepath.Base(original)), filepath.Join(dir, "overlay.json")
	index, err := json.Marshal(map[string]map[string]string{"Replace": {original: mutated}})
	if err != nil {
		return "", err
	}
	return overlay, errors.Join(os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, index, 0o600))
}

func (m Mutation) mutate() (path, source string, err error) {
	root, err := moduleRoot()
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(root, m.File)
	text, err := os.ReadFile(path)
	if err != nil {
		return "", "", fmt.Errorf("mutation %q: %w", m.Name, err)
	}
	if count := strings.Count(string(text), m.Old); count != 1 {
		return "", "", fmt.Errorf("mutation %q: %s holds %q %d times, not once", m.Name, m.File, m.Old, count)
	}
	return path, strings.Replace(string(text), m.Old, m.New, 1), nil
}

// moduleRoot returns the nearest directory with a go.mod, from the working directory upwards.
func moduleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is in no Go module")
}

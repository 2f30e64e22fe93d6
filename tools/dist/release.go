package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// versionForm is the part of semantic versioning that dpkg and rpm can both hold and order.
var versionForm = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?(\+[0-9A-Za-z.]+)?$`)

type release struct {
	version string
	date    time.Time // of every file
}

// findRelease names the commit that is checked out in dir, unless a version is given. A tag
// v1.2.0 gives 1.2.0, and a later commit 1.2.0+TIME.HASH, which sorts after it.
func findRelease(dir, version string) (release, error) {
	git := func(args ...string) (string, error) {
		printed, err := output(dir, nil, append([]string{"git"}, args...)...)
		return strings.TrimSpace(printed), err
	}
	r := release{version: version, date: time.Now().UTC().Truncate(time.Second)}
	commit, err := git("log", "-1", "--format=%ct %h", "--abbrev=12")
	if err != nil && version == "" {
		return r, fmt.Errorf("give a version, as in make dist VERSION=1.0.0, since git has none: %w", err)
	}
	secondsText, hash, _ := strings.Cut(commit, " ")
	if seconds, err := strconv.ParseInt(secondsText, 10, 64); err == nil {
		r.date = time.Unix(seconds, 0).UTC()
	}
	if version == "" {
		if r.version, err = git("describe", "--tags", "--match=v[0-9]*", "--abbrev=0"); err != nil {
			r.version = "0.0.0"
		}
		changes, _ := git("status", "--porcelain")
		if _, err := git("describe", "--tags", "--match=v[0-9]*", "--exact-match"); err != nil || changes != "" {
			r.version += "+" + r.date.Format("20060102150405") + "." + hash
		}
		if changes != "" {
			r.version += ".dirty"
		}
	}
	if r.version = strings.TrimPrefix(r.version, "v"); !versionForm.MatchString(r.version) {
		return r, fmt.Errorf("the version %q is not like 1.2.0 or 1.2.0-rc1", r.version)
	}
	return r, nil
}

// packageVersion has a tilde before a pre-release, which dpkg and rpm then sort before the release.
func (r release) packageVersion() string { return strings.Replace(r.version, "-", "~", 1) }

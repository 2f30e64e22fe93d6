package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// writeArchive packs the staged files under one folder.
func writeArchive(target, folder, stage string, date time.Time) error {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	staged := os.DirFS(stage)
	add := func(from string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(staged, from)
		if err != nil {
			return err
		}
		name := strings.TrimPrefix(strings.TrimPrefix(from, "files/"), "manual/")
		header := &tar.Header{Name: path.Join(folder, name), Mode: 0o644, ModTime: date, Uname: "root", Gname: "root"}
		switch name {
		case "penstock":
			header.Mode = 0o755
		case "penstock.service": // /usr/bin is for packages
			content = bytes.ReplaceAll(content, []byte("/usr/bin/penstock"), []byte("/usr/local/bin/penstock"))
		}
		header.Size = int64(len(content))
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	}
	for _, root := range []string{"penstock", "files/penstock.service", "files/server.properties", "completions", "manual"} {
		if err := fs.WalkDir(staged, root, add); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), compressor.Close()); err != nil {
		return err
	}
	return os.WriteFile(target, packed.Bytes(), 0o644)
}

package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
)

// release is set by the linker in a build for packages.
var release string

type versionJSON struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"`
	Modified bool   `json:"modified"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildVersion() versionJSON {
	v := versionJSON{Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Version = strings.Trim(strings.TrimPrefix(info.Main.Version, "v"), "()")
		for _, setting := range info.Settings {
			switch setting.Key {
			case "vcs.revision":
				v.Commit = setting.Value
			case "vcs.modified":
				v.Modified = setting.Value == "true"
			}
		}
	}
	v.Version = cmp.Or(release, v.Version, "devel")
	return v
}

// Version is this build's version, without a leading v.
func Version() string { return buildVersion().Version }

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version, and what it was built from",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := buildVersion()
			built := v.Go + ", " + v.Platform
			if v.Modified {
				built = "with local changes, " + built
			}
			if v.Commit != "" {
				built = "commit " + v.Commit[:min(12, len(v.Commit))] + ", " + built
			}
			return report(cmd, asJSON, v, table{{"penstock " + v.Version + " (" + built + ")"}})
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/penstock-broker/penstock/internal/startup"
)

// passwordSource is where a password may come from. It is never a flag's value, which other users of the machine can see.
type passwordSource struct {
	flag, file, variable string
	// prompts must all get the same answer.
	prompts []string
}

func (s passwordSource) read(cmd *cobra.Command) (string, error) {
	// A secret that was made with echo ends in a line break.
	given := strings.TrimRight(os.Getenv(s.variable), "\r\n")
	switch {
	case s.file != "" && given != "" && !cmd.Flags().Changed(s.flag):
		return "", usagef("both %s and %[1]s_FILE are set; keep one", s.variable)
	case s.file != "":
		password, err := startup.ReadPassword(s.file)
		if err != nil {
			return "", fmt.Errorf("--%s: %w", s.flag, err)
		}
		return password, nil
	case given != "":
		return given, nil
	}
	// Not standard input, which may hold records.
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err == nil {
		defer terminal.Close()
	}
	if err != nil || len(s.prompts) == 0 {
		return "", usagef("there is no terminal to ask for a password at; give --%s or set %s", s.flag, s.variable)
	}
	var password string
	for i, prompt := range s.prompts {
		switch typed, err := askHidden(cmd.Context(), terminal, prompt); {
		case err != nil:
			return "", err
		case typed == "":
			return "", errors.New("the password is empty")
		case i > 0 && typed != password:
			return "", errors.New("the two passwords differ")
		default:
			password = typed
		}
	}
	return password, nil
}

// askHidden reads a line that is not shown, and leaves the terminal as it was even if it is interrupted.
func askHidden(ctx context.Context, terminal *os.File, prompt string) (string, error) {
	ctx, stop := untilSignalled(ctx)
	defer stop(nil)
	fd := int(terminal.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", fmt.Errorf("ask for a password: %w", err)
	}
	defer func() {
		_ = term.Restore(fd, before)
		_, _ = fmt.Fprintln(terminal)
	}()
	_, _ = fmt.Fprint(terminal, printable(prompt))
	var typed []byte
	read := make(chan error, 1)
	go func() {
		var err error
		typed, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		if err != nil {
			return "", fmt.Errorf("ask for a password: %w", err)
		}
		return string(typed), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

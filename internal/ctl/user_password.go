package ctl

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

const maxPasswordBytes = 4096

// passwordFlags say where a password is. None takes the password itself, which other users could see in the list of processes.
type passwordFlags struct{ file, variable string }

func (f *passwordFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().Bool("password-stdin", false, "read the password from standard input")
	cmd.Flags().StringVar(&f.file, "password-file", "", "read the password from this `FILE`")
	cmd.Flags().StringVar(&f.variable, "password-env", "", "take the password from the environment variable with this `NAME`")
}

func (f *passwordFlags) read(cmd *cobra.Command) (password string, err error) {
	flag, err := oneFlagOf(cmd, "password-stdin", "password-file", "password-env")
	switch {
	case err != nil:
		return "", err
	case flag == "password-env":
		// The name is not shown, in case the shell has already put the password in its place.
		if password = os.Getenv(f.variable); password == "" {
			err = errors.New("the variable is empty or not exported; give its name without a $")
		}
	case flag == "password-file":
		password, err = readSecretFile(f.file, maxPasswordBytes)
	case isTerminal(cmd.InOrStdin()):
		err = errors.New("a terminal would show what is typed; pipe the password in")
	default:
		password, err = readSecret(cmd.InOrStdin(), maxPasswordBytes)
	}
	if password = strings.TrimRight(password, "\r\n"); err == nil && (password == "" || strings.ContainsAny(password, "\r\n")) {
		err = errors.New("want one line, with the password")
	}
	if err != nil {
		return "", fmt.Errorf("--%s: %w", flag, err)
	}
	return password, nil
}

func readSecretFile(path string, limit int) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return readSecret(file, limit)
}

// readSecret refuses another encoding, in which a password would silently differ from what a client sends.
func readSecret(r io.Reader, limit int) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	switch text := strings.TrimPrefix(string(data), "\ufeff"); {
	case err != nil:
		return "", err
	case len(data) > limit:
		return "", fmt.Errorf("it has more than %d bytes", limit)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return "", errors.New("it is not text in UTF-8")
	default:
		return text, nil
	}
}

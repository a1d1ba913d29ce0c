package ctl

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/metadata"
)

const maxScramFileBytes = 1 << 20

// firstUserFlags give a new cluster its SCRAM users, in the words of kafka-storage.
type firstUserFlags struct {
	texts []string
	file  string
}

func (f *firstUserFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.texts, "add-scram", "S", nil, "start a new cluster with a user, as `MECHANISM=[name=USER,password=PASSWORD]`; may be repeated")
	cmd.Flags().StringVar(&f.file, "add-scram-file", "", "a `FILE` with one value of --add-scram on each line, which keeps passwords out of the command")
}

func (f *firstUserFlags) parse() (users []metadata.SetScramCredential, err error) {
	add := func(where, text string) error {
		user, err := accessapi.ParseScram(text, sasl.NewSalt())
		if err != nil {
			return fmt.Errorf("%s: %w", where, err)
		}
		users = append(users, user)
		return nil
	}
	for i, text := range f.texts {
		if err := add(fmt.Sprintf("--add-scram number %d", i+1), text); err != nil {
			return nil, err
		}
	}
	if f.file == "" {
		return users, nil
	}
	text, err := readSecretFile(f.file, maxScramFileBytes)
	if err != nil {
		return nil, fmt.Errorf("--add-scram-file: %w", err)
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if err := add(fmt.Sprintf("%s, line %d", f.file, i+1), line); err != nil {
			return nil, err
		}
	}
	if len(users) == len(f.texts) {
		return nil, fmt.Errorf("--add-scram-file: %s has no user", f.file)
	}
	return users, nil
}

package ctl

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/feature"
)

// kafkaReleases are the names of the one metadata.version that there is.
var kafkaReleases = []string{"4.4", "4.4-IV2"}

// levelFlags choose a new cluster's feature levels, under the names of kafka-storage.
type levelFlags struct {
	features []string
	release  string
}

func (f *levelFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.features, "feature", "f", nil, "start a new cluster below the highest level, as `FEATURE=LEVEL`; may be repeated")
	cmd.Flags().StringVarP(&f.release, "release-version", "r", kafkaReleases[0], "the Kafka `RELEASE` to behave as; there is no other")
}

// parse also checks the file's caps, so that a mistake in them shows before the first start.
func (f *levelFlags) parse(cfg *config.Config) (map[string]int16, error) {
	if _, err := choose("release-version", f.release, kafkaReleases); err != nil {
		return nil, fmt.Errorf("%w, since Kontiki behaves as no other release; choose single levels with --feature", err)
	}
	supported, err := feature.Supported(cfg)
	if err != nil {
		return nil, err
	}
	levels, err := config.ParseLevels(strings.Join(f.features, ","))
	if err == nil {
		err = supported.CheckChoice(levels)
	}
	if err != nil {
		return nil, fmt.Errorf("--feature: %w", err)
	}
	return levels, nil
}

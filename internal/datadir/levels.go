package datadir

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/config"
)

// levelsField is the line of a controller's meta.properties that holds Founding.Levels.
const levelsField = "kontiki.initial.levels"

func (f Founding) levelsLine(role config.Role) string {
	if role != config.RoleController || len(f.Levels) == 0 {
		return ""
	}
	return levelsField + "=" + config.FormatLevels(f.Levels) + "\n"
}

// ReadChosenLevels returns the feature levels that a controller's directory was formatted with.
func ReadChosenLevels(dir string) (map[string]int16, error) {
	path := filepath.Join(dir, metaFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unusable(err)
	}
	fields, err := config.ParseProperties(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	levels, err := config.ParseLevels(fields[levelsField])
	if err != nil {
		return nil, fmt.Errorf("cannot read %s in %s: %w", levelsField, path, err)
	}
	return levels, nil
}

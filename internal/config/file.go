package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/magiconair/properties"
)

// maxFileBytes is far beyond any real file, and stops a segment given by mistake from being read whole.
const maxFileBytes = 1 << 20

// readFile reads a Java properties file as ParseProperties does.
func readFile(path string) (map[string]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	parsed, err := ParseProperties(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return parsed, nil
}

func unreadable(path string, err error) error {
	return fmt.Errorf("cannot read %s: %w; give the path of a properties file that this user can read", path, errors.Unwrap(err))
}

// ParseProperties reads Java properties in UTF-8. It drops a byte order mark and
// the spaces around values, accepts any line ending, and does not expand ${...}.
// Of two lines with one name, the last counts.
func ParseProperties(data []byte) (map[string]string, error) {
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("larger than the limit of %d bytes; give a properties file", maxFileBytes)
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("holds NUL bytes, so it is binary or in UTF-16; give a properties file saved as UTF-8")
	}
	// The library continues a line only at a bare LF, and refuses a backslash at the very end.
	data = append(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), '\n')
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes(data)
	if err != nil {
		return nil, fmt.Errorf(`%w; write one name=value a line, and a backslash as \\`, err)
	}
	parsed := loaded.Map()
	for name, value := range parsed {
		parsed[name] = strings.TrimSpace(value)
	}
	return parsed, nil
}

// Load reads a node's properties file, applies overrides of the form name=value, and parses the result.
func Load(path string, overrides []string, role Role) (*Config, error) {
	given, err := readFile(path)
	if err != nil {
		return nil, err
	}
	for _, override := range overrides {
		name, value, ok := strings.Cut(override, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, fmt.Errorf("invalid override %s: write --override name=value", quote(NameOnly(override)))
		}
		given[name] = value
	}
	cfg, err := Parse(given, role)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}

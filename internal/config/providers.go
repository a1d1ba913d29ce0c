package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	providersName = "config.providers"

	providerPackage   = "org.apache.kafka.common.config.provider."
	fileProvider      = providerPackage + "FileConfigProvider"
	directoryProvider = providerPackage + "DirectoryConfigProvider"
	envProvider       = providerPackage + "EnvVarConfigProvider"
)

// variable is ${PROVIDER:KEY} or ${PROVIDER:PATH:KEY} (KIP-297).
var variable = regexp.MustCompile(`\$\{([^}]*?):(?:([^}]*?):)?([^}]*?)\}`)

// provider is one item of config.providers.
type provider struct {
	class        string
	allowedPaths []string       // None means any.
	allowedNames *regexp.Regexp // Nil means any.
}

// providers are those of a file, by name.
type providers map[string]provider

// readProviders returns the file's providers, and the names of the settings that describe them.
func readProviders(given map[string]string) (all providers, used []string, err error) {
	all = providers{}
	for _, name := range splitList(given[providersName]) {
		prefix := providersName + "." + name
		get := func(suffix string) string {
			used = append(used, prefix+suffix)
			return strings.TrimSpace(given[prefix+suffix])
		}
		p := provider{class: get(".class")}
		switch p.class {
		case fileProvider, directoryProvider:
			p.allowedPaths = splitList(get(".param.allowed.paths"))
		case envProvider:
			if pattern := get(".param.allowlist.pattern"); pattern != "" {
				if p.allowedNames, err = regexp.Compile("^(?:" + pattern + ")$"); err != nil {
					return nil, nil, invalid(quote(prefix+".param.allowlist.pattern"), pattern, "use a regular expression")
				}
			}
		default:
			return nil, nil, invalid(quote(prefix+".class"), p.class, "Kontiki loads no Java classes; use "+fileProvider+", "+envProvider+" or "+directoryProvider)
		}
		all[name] = p
	}
	return all, used, nil
}

// expand replaces the variables in a setting's text, but not those in what they stand for.
// It adds each value that it finds to found, with its variable.
func (all providers) expand(name, text string, found map[string]string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(whole string) string {
		parts := variable.FindStringSubmatch(whole)
		p, ok := all[parts[1]]
		if !ok { // This may be no variable but a piece of a password, so it is not shown.
			err = fmt.Errorf("%s has a ${...} variable whose provider is not in config.providers: for ${file:PATH:KEY} add config.providers=file and config.providers.file.class=%s, and likewise %s for ${env:NAME}",
				name, fileProvider, envProvider)
			return ""
		}
		value, failure := p.get(parts[2], parts[3])
		if failure != nil {
			err = fmt.Errorf("cannot resolve %s in %s: %s", quote(whole), name, oneLine.Replace(failure.Error()))
		}
		found[value] = whole
		return value
	})
	return expanded, err
}

var oneLine = strings.NewReplacer("\n", `\n`, "\r", `\r`)

func (p provider) get(path, key string) (string, error) {
	switch {
	case p.class == envProvider:
		return p.fromEnvironment(path, key)
	case path == "":
		return "", errors.New("it has no path; write ${PROVIDER:PATH:KEY}")
	case !p.allows(path):
		return "", errors.New("its path is outside the provider's allowed.paths; add it there")
	case p.class == directoryProvider:
		return fromDirectory(path, key)
	}
	values, err := readFile(path)
	if _, ok := values[key]; err == nil && !ok {
		err = errors.New("the file has no such key; add a line KEY=VALUE")
	}
	return values[key], err
}

func (p provider) fromEnvironment(path, key string) (string, error) {
	value, ok := os.LookupEnv(key)
	switch {
	case path != "":
		return "", errors.New("the environment has no paths; write ${PROVIDER:NAME}")
	case p.allowedNames != nil && !p.allowedNames.MatchString(key):
		return "", errors.New("its name does not match the provider's allowlist.pattern; widen that")
	case !ok:
		return "", errors.New("the environment has no such variable; set it")
	}
	return value, nil
}

func (p provider) allows(path string) bool {
	return len(p.allowedPaths) == 0 || slices.ContainsFunc(p.allowedPaths, func(allowed string) bool {
		within, err := filepath.Rel(allowed, path)
		return err == nil && filepath.IsLocal(within)
	})
}

func fromDirectory(dir, name string) (string, error) {
	if filepath.Base(name) != name {
		return "", errors.New("its key is a path; give the name of a file in the directory")
	}
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return "", fmt.Errorf("%w; name a file that this user can read", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		err = fmt.Errorf("the file is larger than the limit of %d bytes; name one that holds only the value", maxFileBytes)
	}
	return string(data), err
}

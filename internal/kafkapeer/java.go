package kafkapeer

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// oldestJava is the release that Kafka's server and tools are compiled for.
const oldestJava = 17

var javaVersionLine = regexp.MustCompile(`version "((\d+)[^"]*)"`)

func findJava(ctx context.Context) (path, version string, err error) {
	advice := fmt.Sprintf("Apache Kafka %s needs Java %d or later: install it (on Debian: apt-get install default-jdk-headless) or point JAVA_HOME at it", Version, oldestJava)
	name := "java"
	if home := os.Getenv("JAVA_HOME"); home != "" {
		name = filepath.Join(home, "bin", "java")
	}
	path, err = exec.LookPath(name)
	if err != nil {
		return "", "", fmt.Errorf("cannot find %s; %s", name, advice)
	}
	output, err := exec.CommandContext(ctx, path, "-version").CombinedOutput()
	if err != nil {
		return "", "", fmt.Errorf("%s -version: %w\n%s", path, err, output)
	}
	match := javaVersionLine.FindStringSubmatch(string(output))
	if match == nil {
		return "", "", fmt.Errorf("%s -version printed no version: %q", path, output)
	}
	if major, _ := strconv.Atoi(match[2]); major < oldestJava {
		return "", "", fmt.Errorf("%s is Java %s; %s", path, match[1], advice)
	}
	return path, match[1], nil
}

// commandLine runs a main class with Kafka's class path and quiet logging.
func (k *Kafka) commandLine(javaFlags []string, class string, args ...string) []string {
	return slices.Concat([]string{k.java}, javaFlags, []string{
		"-Djava.awt.headless=true",
		"--enable-native-access=ALL-UNNAMED",    // or newer Javas warn when a codec loads
		"-Dsun.misc.unsafe.memory.access=allow", // or when an index is unmapped
		"-Dlog4j2.configurationFile=" + filepath.Join(k.dir, loggingFile),
		"-cp", strings.Join(k.classPath, string(filepath.ListSeparator)),
		class,
	}, args)
}

package kafkapeer

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"syscall"
)

const toolsPackage = "org.apache.kafka.tools."

// toolClasses gives the main class behind each script of Kafka's bin directory.
var toolClasses = map[string]string{
	"connect-distributed":       "org.apache.kafka.connect.cli.ConnectDistributed",
	"connect-mirror-maker":      "org.apache.kafka.connect.mirror.MirrorMaker",
	"kafka-acls":                toolsPackage + "AclCommand",
	"kafka-broker-api-versions": toolsPackage + "BrokerApiVersionsCommand",
	"kafka-cluster":             toolsPackage + "ClusterTool",
	"kafka-configs":             toolsPackage + "ConfigCommand",
	"kafka-console-consumer":    toolsPackage + "consumer.ConsoleConsumer",
	"kafka-console-producer":    toolsPackage + "ConsoleProducer",
	"kafka-consumer-groups":     toolsPackage + "consumer.group.ConsumerGroupCommand",
	"kafka-consumer-perf-test":  toolsPackage + "ConsumerPerformance",
	"kafka-delete-records":      toolsPackage + "DeleteRecordsCommand",
	"kafka-dump-log":            toolsPackage + "DumpLogSegments",
	"kafka-features":            toolsPackage + "FeatureCommand",
	"kafka-get-offsets":         toolsPackage + "GetOffsetShell",
	"kafka-leader-election":     toolsPackage + "LeaderElectionCommand",
	"kafka-log-dirs":            toolsPackage + "LogDirsCommand",
	"kafka-metadata-quorum":     toolsPackage + "MetadataQuorumCommand",
	"kafka-producer-perf-test":  toolsPackage + "ProducerPerformance",
	"kafka-reassign-partitions": toolsPackage + "reassign.ReassignPartitionsCommand",
	"kafka-storage":             "kafka.tools.StorageTool",
	"kafka-topics":              toolsPackage + "TopicCommand",
	"kafka-transactions":        toolsPackage + "TransactionsCommand",
	"kafka-verifiable-consumer": toolsPackage + "VerifiableConsumer",
}

// toolFlags trade peak speed for a quick start. Even a perf tool that moves 640 MiB takes 40% less CPU with
// them than with those of its script. The locale is one in which the tools' numbers can be parsed.
var toolFlags = []string{"-Xmx512M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.language=en", "-Duser.country=US"}

// Command prepares one of Kafka's tools, named as its script is but without ".sh": "kafka-topics".
// The tool's log goes to its standard error. An unknown name is reported when the command is started.
func (k *Kafka) Command(ctx context.Context, script string, args ...string) *exec.Cmd {
	class, known := toolClasses[script]
	cmd := k.Program(ctx, class, args...)
	if !known {
		cmd.Err = fmt.Errorf("no Kafka tool is named %q: choose from %s", script, strings.Join(slices.Sorted(maps.Keys(toolClasses)), ", "))
	}
	return cmd
}

// Program is like Command for any main class, such as one that Compile has added.
func (k *Kafka) Program(ctx context.Context, class string, args ...string) *exec.Cmd {
	argv := k.commandLine(toolFlags, class, args...)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Run runs a tool with no input and returns its standard output. The error of a tool that fails
// holds all that it printed.
func (k *Kafka) Run(ctx context.Context, script string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := k.Command(ctx, script, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", script, strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout), err
}

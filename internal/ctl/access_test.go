package ctl

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/kontikitest"
)

func startWithAuthorizer(t *testing.T) *kontikitest.Cluster {
	return kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{
		"authorizer.class.name": config.StandardAuthorizer, "super.users": "User:ANONYMOUS", "broker.session.timeout.ms": "600000",
	}})
}

func TestACLsUsersAndQuotas(t *testing.T) {
	t.Parallel()
	c := startWithAuthorizer(t)
	runScripts(t, "testdata/access", []string{"B=--bootstrap-server=" + c.BootstrapServers()[0], "SHADY=a\x1b[2J\tb"})
}

func TestCompletionOfUsersAndPrincipals(t *testing.T) {
	t.Parallel()
	u := newUser(t, startWithAuthorizer(t))
	u.expect("acl add --principal User:bob -t orders --operation read --timeout=90s", "", 0)
	if status := Main(t.Context(), []string{"user", "set", "alice", "--password-stdin", u.bootstrap, "--timeout=90s"}, strings.NewReader("x"), io.Discard, io.Discard); status != 0 {
		t.Fatal("cannot add a user")
	}
	for line, want := range map[string]string{
		"user delete |":            "alice :4",
		"quota list --user |":      "alice :4",
		"acl list --principal |":   "User:alice User:bob :4",
		"acl add --pattern |":      "literal prefixed :4",
		"user set a --mechanism |": "SCRAM-SHA-256 SCRAM-SHA-512 :4",
	} {
		if got := offers(t, line, u.bootstrap, "--timeout=90s"); got != want {
			t.Errorf("kctl %s offers %q, want %q", line, got, want)
		}
	}
}

func TestAPasswordIsReadAsItWasMeant(t *testing.T) {
	const password = " sésame "
	read := func(flag, input string) (string, error) {
		var source passwordFlags
		cmd := new(cobra.Command)
		source.addFlags(cmd)
		cmd.SetIn(strings.NewReader(input))
		if err := cmd.ParseFlags([]string{flag}); err != nil {
			t.Fatal(err)
		}
		return source.read(cmd)
	}
	t.Setenv("KCTL_TEST_PASSWORD", password)
	if got, err := read("--password-env=KCTL_TEST_PASSWORD", ""); got != password {
		t.Errorf("the environment gave %q, %v", got, err)
	}
	for _, input := range []string{password, password + "\n", "\ufeff" + password + "\r\n\r\n"} {
		if got, err := read("--password-stdin", input); got != password {
			t.Errorf("%q gave %q, %v", input, got, err)
		}
	}
	for _, input := range []string{"", "\n", "hunter\nhunter", "hunter\xe9", "h\x00u\x00", strings.Repeat("hunter", 1000)} {
		if _, err := read("--password-stdin", input); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%.20q gave the error %v", input, err)
		}
	}
}

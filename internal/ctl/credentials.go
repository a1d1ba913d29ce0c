package ctl

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
)

const (
	commandConfigFlag    = "command-config"
	controllerConfigFlag = "controller-config"
)

// credentials are how a command proves who runs it. They travel in its context, which reaches every place that dials.
type credentials struct {
	// inUse is that of brokers, until toControllers. Either is nil for plain text.
	inUse, controllers *peer.Security
}

type credentialsKey struct{}

func (c credentials) in(ctx context.Context) context.Context {
	return context.WithValue(ctx, credentialsKey{}, c)
}

func credentialsOf(ctx context.Context) credentials {
	c, _ := ctx.Value(credentialsKey{}).(credentials)
	return c
}

// toControllers is ctx for dialling controllers, whose listener may want another login than the brokers'.
func toControllers(ctx context.Context) context.Context {
	c := credentialsOf(ctx)
	return credentials{c.controllers, c.controllers}.in(ctx)
}

// toRole is ctx for dialling a "broker" or a "controller".
func toRole(ctx context.Context, role string) context.Context {
	if role == string(config.RoleController) {
		return toControllers(ctx)
	}
	return ctx
}

// dialerOf leaves the deadline to each call's context.
func dialerOf(ctx context.Context) peer.Dialer {
	return peer.Dialer{ClientID: clientID, Timeout: math.MaxInt64, Security: credentialsOf(ctx).inUse}
}

func addControllerConfigFlag(cmd *cobra.Command) {
	cmd.Flags().String(controllerConfigFlag, "", "the same as --command-config, for controllers that need another `FILE`")
}

// readCredentials puts in the command's context those that its flags name.
func readCredentials(cmd *cobra.Command, warnings io.Writer) error {
	brokers, err := readClientFile(cmd, commandConfigFlag, warnings)
	if err != nil {
		return err
	}
	controllers, err := readClientFile(cmd, controllerConfigFlag, warnings)
	cmd.SetContext(credentials{brokers, cmp.Or(controllers, brokers)}.in(cmd.Context()))
	return err
}

func readClientFile(cmd *cobra.Command, flag string, warnings io.Writer) (*peer.Security, error) {
	if !cmd.Flags().Changed(flag) {
		return nil, nil
	}
	path := cmd.Flags().Lookup(flag).Value.String()
	settings, remarks, err := config.LoadClient(path)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	for _, remark := range remarks {
		warn(warnings, "%s: %s", path, remark)
	}
	security, err := peer.NewSecurity(settings)
	if err != nil {
		return nil, fmt.Errorf("--%s: %s: %w", flag, path, err)
	}
	return security, nil
}

func isAnyOf(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isDenial(err error) bool {
	return isAnyOf(err, kerr.ClusterAuthorizationFailed, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed)
}

// isRebuff reports whether a node was reached, and it or kctl would not go on. A listener
// answers another security protocol than its own by closing the connection.
func isRebuff(err error) bool {
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	return peer.IsRefusal(err) || isNotTLS || isAnyOf(err, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET, syscall.EPIPE)
}

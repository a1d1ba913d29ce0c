package tier

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/kontiki-log/kontiki/internal/objects"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	probePrefix = "probe-"
	// firstCheckPatience is how long a new broker puts off its start for a store that does not answer.
	firstCheckPatience = 5 * time.Second
)

// Refusal tries a store, and returns why it turns this broker away, if it does. One that is merely down is no error.
func Refusal(ctx context.Context, of objects.Store, clusterID string) error {
	ctx, cancel := context.WithTimeout(ctx, firstCheckPatience)
	defer cancel()
	outcome := make(chan error, 1)
	go func() { outcome <- newStore(of, firstCheckPatience).check(ctx, clusterID+"/") }()
	select {
	case err := <-outcome:
		if errors.Is(err, objects.ErrRefused) {
			return err
		}
	case <-ctx.Done():
	}
	return nil
}

// check uses each of the permissions that tiering needs.
func (s *store) check(ctx context.Context, folder string) error {
	name := folder + probePrefix + metadata.NewUUID().String()
	// The listing comes first, as some servers would make a misspelt bucket for the upload.
	if _, err := s.list(ctx, name+"/", 0); err != nil {
		return err
	}
	if err := s.putBytes(ctx, name, []byte(name)); err != nil {
		return err
	}
	err := s.get(ctx, name, 0, -1, func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
	if errors.Is(err, objects.ErrMissing) { // The sweeper takes any probe for a leftover.
		err = nil
	}
	return errors.Join(err, s.remove(ctx, []string{name}))
}

func (s *Service) checkUntilSound() {
	own := newStore(s.store.Store, s.store.timeout) // Its traffic is neither counted nor paced.
	for backoff := s.nextBackoff(0); ; backoff = s.nextBackoff(backoff) {
		err := own.check(s.ctx, s.clusterFolder())
		if err == nil || s.ctx.Err() != nil {
			if s.storeFailure.Swap(nil) != nil && err == nil {
				s.log.Info("the remote store works now")
			}
			return
		}
		if s.storeFailure.Swap(new(err.Error())) == nil {
			s.log.Error("cannot use the remote store; tiered topics keep their records on disk until that is mended", "error", err)
		}
		pause.For(s.ctx, backoff, nil)
	}
}

// StoreFailure says why the store failed its last check, or is empty once one has passed.
func (s *Service) StoreFailure() string {
	if failure := s.storeFailure.Load(); failure != nil {
		return *failure
	}
	return ""
}

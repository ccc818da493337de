package postgres

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/txgate/txgate/queueside"
)

const (
	// grace is how long a group outlasts the loss of the server, unnoticed by
	// clients. It is spent once in an outage; after that, each group fails at once.
	grace      = 2 * time.Second
	retryPause = 50 * time.Millisecond
)

// The SQLSTATEs that are told apart.
const (
	codeDiskFull    = "53100"
	codeLockTimeout = "55P03"
)

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}

func hasState(err error, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(sqlState(err), prefix) {
			return true
		}
	}
	return false
}

// lasting reports a fault that waiting will not mend.
func lasting(err error) bool {
	if _, connecting := errors.AsType[*pgconn.ConnectError](err); connecting {
		return false
	}
	// Bad data, a missing right or table, a limit, and corruption.
	return errors.Is(err, queueside.ErrDamaged) || errors.Is(err, errNewerFormat) || hasState(err, "22", "3F", "42", "54", "XX001", "XX002")
}

// persist runs a step of a group, again on a new connection if need be. When it
// gives up, the group is over and all that was known of the database is dropped.
func (s *Store) persist(step func() error) error {
	err := step()
	if err == nil {
		return nil
	}
	first := err
	for deadline := time.Now().Add(grace); ; time.Sleep(retryPause) {
		s.session.disconnect()
		hopeless := lasting(err) || hasState(err, codeDiskFull) || errors.Is(err, errOvertaken) || errors.Is(err, queueside.ErrUnavailable)
		if hopeless || s.fault != nil || time.Now().After(deadline) {
			s.fault = s.giveUp(err)
			return s.fault
		}
		if err = step(); err == nil {
			s.options.Log.Info("reconnected to PostgreSQL", "after", first)
			return nil
		}
	}
}

func (s *Store) giveUp(err error) error {
	s.latest, s.cache = nil, cache{}
	switch {
	case hasState(err, "XX001", "XX002"):
		return fmt.Errorf("%w: %w", queueside.ErrDamaged, err)
	case lasting(err), errors.Is(err, queueside.ErrUnavailable):
		return err
	case hasState(err, codeDiskFull):
		s.diskFullAt = time.Now()
		s.janitor.urgent.Store(true)
	}
	return fmt.Errorf("%w: %w", queueside.ErrUnavailable, err)
}

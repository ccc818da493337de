package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// format is the version of the schema. The file schema/N.sql makes version N out
// of the one before, and never changes once released.
const format = 2

//go:embed schema/*.sql
var migrations embed.FS

var errNewerFormat = errors.New("the database was set up by a newer txgate")

// migrate brings the schema to this format, in one transaction.
func migrate(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `select pg_advisory_xact_lock(`+lockClass+`, 2)`); err != nil {
			return err
		}
		version, err := findFormat(ctx, tx)
		if err != nil || version >= format {
			return errors.Join(err, checkFormat(version))
		}
		for next := version + 1; next <= format; next++ {
			script, err := migrations.ReadFile(fmt.Sprintf("schema/%d.sql", next))
			if err == nil {
				_, err = tx.Exec(ctx, string(script))
			}
			if err != nil {
				return fmt.Errorf("making format %d of the schema txgate: %w", next, err)
			}
		}
		_, err = tx.Exec(ctx, `update txgate.format set version = $1`, format)
		return err
	})
}

// findFormat starts an empty database at version 0. It creates only what is
// missing, so a role that was given the schema needs no right on the database.
func findFormat(ctx context.Context, tx pgx.Tx) (version int, err error) {
	var hasSchema, hasFormat bool
	err = tx.QueryRow(ctx, `select exists (select from pg_namespace where nspname = 'txgate'),
		exists (select from pg_tables where schemaname = 'txgate' and tablename = 'format')`).Scan(&hasSchema, &hasFormat)
	if err != nil {
		return 0, err
	}
	if hasFormat {
		err = tx.QueryRow(ctx, selectFormat).Scan(&version)
		return version, err
	}
	script := `create table txgate.format (version integer not null); insert into txgate.format values (0)`
	if !hasSchema {
		script = `create schema txgate; ` + script
	}
	if _, err = tx.Exec(ctx, script); err != nil {
		return 0, fmt.Errorf("making the schema txgate: %w; let the gateway's role own the database, or a schema of that name", err)
	}
	return 0, nil
}

const selectFormat = `select version from txgate.format`

func checkFormat(version int) error {
	if version > format {
		return fmt.Errorf("%w: it has format %d, and this one knows up to %d; upgrade this gateway", errNewerFormat, version, format)
	}
	return nil
}

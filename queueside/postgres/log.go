package postgres

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/queueside"
)

// readLog returns the rows from a version on, or else the last one.
const readLog = `select version, nonce, kept, used, case when version > $1 then changes end, clock_timestamp()
	from txgate.log where version >= least($1, (select max(version) from txgate.log)) order by version`

// logRow describes one group that wrote.
type logRow struct {
	version, nonce, used int64
	kept                 bool
	changes              []byte
}

// news is what the log has after the row that the cache reflects.
type news struct {
	// continuous says that the log still has that row. It may have been trimmed,
	// or lost with a server that was replaced by its backup or a late standby.
	continuous bool
	rows       []logRow
}

// lock takes the lock and reads the log.
func (s *Store) lock() (news, error) {
	from := int64(math.MaxInt64)
	if s.latest != nil {
		from = s.latest.version
	}
	var n news
	err := s.session.lockAndRun(func(batch *pgx.Batch) {
		batch.Queue(readLog, from).Query(func(rows pgx.Rows) (err error) {
			n.rows, err = pgx.CollectRows(rows, func(r pgx.CollectableRow) (row logRow, err error) {
				err = r.Scan(&row.version, &row.nonce, &row.kept, &row.used, &row.changes, &s.session.serverTime)
				return row, err
			})
			return err
		})
	})
	if err != nil {
		return n, err
	}
	if len(n.rows) == 0 {
		return n, fmt.Errorf("%w: the table txgate.log is empty; restore the database", queueside.ErrDamaged)
	}
	if n.continuous = n.rows[0].version == from && n.rows[0].nonce == s.latest.nonce; n.continuous {
		n.rows = n.rows[1:]
	}
	if len(n.rows) == 0 {
		return n, nil
	}
	if last := n.rows[len(n.rows)-1]; last.version > 0 && last.nonce != s.group.nonce {
		s.listener.sawPeer()
		if last.kept {
			// Its writer may not know yet that it has lost the lock.
			time.Sleep(lease)
		}
	}
	return n, nil
}

// catchUp brings the cache up to date.
func (s *Store) catchUp(n news) (changes queueside.Changes, err error) {
	if len(n.rows) == 0 {
		return changes, nil
	}
	s.latest = &n.rows[len(n.rows)-1]
	if !n.continuous {
		s.cache = cache{}
		return queueside.Changes{Unknown: true}, nil
	}
	listed := map[string]bool{}
	for _, row := range n.rows {
		intact := readChanges(row.changes, func(key string, value []byte, known bool) {
			s.cache.put(key, value, known)
			if !listed[key] {
				listed[key] = true
				changes.Keys = append(changes.Keys, key)
			}
		})
		if !intact {
			return changes, fmt.Errorf("%w: row %d of txgate.log fails its checksum", queueside.ErrDamaged, row.version)
		}
	}
	return changes, nil
}

// How a change is logged. A small value goes with it, which saves peers a read.
const (
	loggedDeletion = iota
	loggedValue
	loggedKey
)

func appendChange(e *queueside.Encoder, key string, value []byte) {
	e.Text(key)
	switch {
	case value == nil:
		e.Uint(loggedDeletion)
	case len(value) <= smallValue:
		e.Uint(loggedValue)
		e.Bytes(value)
	default:
		e.Uint(loggedKey)
	}
}

func sealChanges(e queueside.Encoder) []byte {
	return binary.BigEndian.AppendUint32(e, crc32.Checksum(e, castagnoli))
}

func readChanges(sealed []byte, visit func(key string, value []byte, known bool)) (intact bool) {
	end := len(sealed) - crc32.Size
	if end < 0 || crc32.Checksum(sealed[:end], castagnoli) != binary.BigEndian.Uint32(sealed[end:]) {
		return false
	}
	d := queueside.NewDecoder(sealed[:end])
	for d.More() {
		key, kind := d.Text(), d.Uint()
		var value []byte
		if kind == loggedValue {
			value = append([]byte{}, d.Bytes()...)
		}
		visit(key, value, kind != loggedKey)
	}
	return d.Err() == nil
}

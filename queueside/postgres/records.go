package postgres

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/txgate/txgate/queueside"
)

const (
	// indexedBytes is the longest key that is indexed whole. An index entry has
	// at most 2,704 bytes.
	indexedBytes = 2048
	// smallValue is the longest value that is sent where only its key is needed.
	smallValue = 128
	// rowBytes is about what a row and its index entry add to a record.
	rowBytes = 80

	// readAhead is the fewest records that a scan fetches.
	readAhead = 8
	// surveyKeys is how many keys are fetched on the first miss in a space. Most
	// spaces are nearly empty, and then need no further read.
	surveyKeys = 256
)

var (
	writeGroup = fmt.Sprintf(`with
		old as (select coalesce(sum(octet_length(key) + octet_length(value) + %d), 0) as bytes
			from txgate.records where key = any($1::bytea[])),
		deleted as (delete from txgate.records where key = any($2::bytea[])),
		written as (insert into txgate.records (key, long_key, checksum, value)
			select * from unnest($3::bytea[], $4::bytea[], $5::bigint[], $6::bytea[])
			on conflict (key) do update set checksum = excluded.checksum, value = excluded.value)
		insert into txgate.log select $7, $8, $9, $10::bigint - bytes, $11 from old
		returning used, clock_timestamp()`, rowBytes)

	selectRange = fmt.Sprintf(`select coalesce(long_key, key), checksum, case when $5 or octet_length(value) <= %d then value end
		from txgate.records where key >= $1 and key <= $2 and coalesce(long_key, key) >= $3 and coalesce(long_key, key) < $4`, smallValue)
	scanByIndex = selectRange + ` order by key limit nullif($6::bigint, 0)`
	scanBySort  = selectRange + ` order by 1 limit nullif($6::bigint, 0)`

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

const getRecord = `select checksum, value from txgate.records where key = $1`

// indexKey is the key itself, or the start of a long one and its hash. It sorts as
// the key does, except among long keys with the same start.
func indexKey(key string) []byte {
	if len(key) <= indexedBytes {
		return []byte(key)
	}
	hash := sha256.Sum256([]byte(key))
	return append([]byte(key[:indexedBytes]), hash[:]...)
}

// indexCeiling is at or above the index key of everything up to the key.
func indexCeiling(key string) []byte {
	if len(key) <= indexedBytes {
		return []byte(key)
	}
	return append([]byte(key[:indexedBytes]), bytes.Repeat([]byte{0xff}, sha256.Size)...)
}

// checksum covers the key in its high half, and key and value in its low.
func checksum(key, value []byte) int64 {
	sum := crc32.Checksum(key, castagnoli)
	return int64(sum)<<32 | int64(crc32.Update(sum, castagnoli, value))
}

// verify checks a record, or only its key if the value was left out.
func verify(key, value []byte, sum int64) error {
	if want := checksum(key, value); want == sum || value == nil && want>>32 == sum>>32 {
		return nil
	}
	return fmt.Errorf("%w: %s fails its checksum in txgate.records; restore the database", queueside.ErrDamaged, queueside.DescribeKey(string(key)))
}

// writeSet is a group's writes, as the arguments of writeGroup.
type writeSet struct {
	replaced, deleted      [][]byte
	keys, longKeys, values [][]byte
	checksums              []int64
	changes                []byte
	bytes                  int64
}

func (g *group) writeSet() *writeSet {
	n := g.writes.Len()
	set := &writeSet{keys: make([][]byte, 0, n), longKeys: make([][]byte, 0, n), values: make([][]byte, 0, n), checksums: make([]int64, 0, n)}
	changes := make(queueside.Encoder, 0, 96*n)
	for key, value := range g.writes.From("") {
		appendChange(&changes, key, value)
		indexed := indexKey(key)
		if _, replaced := g.replaced[key]; replaced {
			set.replaced = append(set.replaced, indexed)
		}
		if value == nil {
			set.deleted = append(set.deleted, indexed)
			continue
		}
		whole, long := indexed, []byte(nil)
		if len(key) > indexedBytes {
			long = []byte(key)
			whole = long
		}
		set.keys, set.longKeys, set.values = append(set.keys, indexed), append(set.longKeys, long), append(set.values, value)
		set.checksums = append(set.checksums, checksum(whole, value))
		set.bytes += int64(len(indexed) + len(value) + rowBytes)
	}
	set.changes = sealChanges(changes)
	return set
}

// getStored reads a committed value through the cache.
func (s *Store) getStored(key string) ([]byte, error) {
	value, known := s.cache.get(key)
	if !known {
		if err := s.survey(key); err != nil {
			return nil, err
		}
		value, known = s.cache.get(key)
	}
	if known {
		return value, nil
	}
	err := s.query(func(conn *pgx.Conn) error {
		var sum int64
		err := conn.QueryRow(context.Background(), getRecord, indexKey(key)).Scan(&sum, &value)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		return verify([]byte(key), value, sum)
	})
	if err != nil {
		return nil, err
	}
	s.cache.put(key, value, true)
	return value, nil
}

// scanStored reads committed records through the cache.
func (s *Store) scanStored(r queueside.Range) ([]queueside.Record, error) {
	records, known := s.cache.scan(r)
	if !known {
		if err := s.survey(r.From); err != nil {
			return nil, err
		}
		records, known = s.cache.scan(r)
	}
	if known {
		return records, nil
	}
	if r.Limit == 0 {
		return s.fetch(r)
	}
	records, err := s.fetch(r.First(max(r.Limit, readAhead)))
	return records[:min(len(records), r.Limit)], err
}

// survey reads the first keys of a key's space, once in the life of the cache.
func (s *Store) survey(key string) error {
	if key == "" || key[0] == 0xff || s.cache.surveyed[key[0]] {
		return nil
	}
	s.cache.surveyed[key[0]] = true
	_, err := s.fetch(queueside.Prefix(key[:1]).Keys().First(surveyKeys))
	return err
}

// fetch reads a range from the server, and tells the cache.
func (s *Store) fetch(r queueside.Range) (records []queueside.Record, err error) {
	err = s.query(func(conn *pgx.Conn) (err error) {
		if records, err = selectRecords(conn, scanByIndex, r, r.To); err != nil {
			return err
		}
		if slices.ContainsFunc(records, func(r queueside.Record) bool { return len(r.Key) > indexedBytes }) {
			slices.SortFunc(records, func(a, b queueside.Record) int { return strings.Compare(a.Key, b.Key) })
			if len(records) == r.Limit {
				// The limit may have cut through keys that the index has out of order.
				records, err = selectRecords(conn, scanBySort, r, records[len(records)-1].Key)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if r.Limit > 0 && len(records) == r.Limit {
		r.To = records[len(records)-1].Key + "\x00"
	}
	s.cache.learn(r.From, r.To, records)
	return records, nil
}

// selectRecords reads a range, walking the index no further than the key last.
func selectRecords(conn *pgx.Conn, sql string, r queueside.Range, last string) ([]queueside.Record, error) {
	floor := r.From[:min(len(r.From), indexedBytes)]
	rows, _ := conn.Query(context.Background(), sql, []byte(floor), indexCeiling(last), []byte(r.From), []byte(r.To), !r.KeysOnly, r.Limit)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (queueside.Record, error) {
		var key, value []byte
		var sum int64
		if err := row.Scan(&key, &sum, &value); err != nil {
			return queueside.Record{}, err
		}
		return queueside.Record{Key: string(key), Value: value}, verify(key, value, sum)
	})
}

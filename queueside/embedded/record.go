package embedded

import "go.etcd.io/bbolt"

const (
	maxKeySize = bbolt.MaxKeySize
	// maxValueSize keeps a leaf of four values within bbolt's limit of 2 GiB.
	maxValueSize = 500 << 20
)

// In the tree a value comes after two checksums. The first covers the key and
// the length, so that a search can check its neighbours without reading their
// values. The second goes on over the value.
const recordHeaderSize = 8

func keyChecksum(key string, valueSize int) uint32 { return checksum(uint32(valueSize), bytesOf(key)) }

func appendRecord(dst []byte, key string, value []byte) []byte {
	sum := keyChecksum(key, len(value))
	dst = littleEndian.AppendUint32(dst, sum)
	dst = littleEndian.AppendUint32(dst, checksum(sum, value))
	return append(dst, value...)
}

func keyIntact(key string, record []byte) bool {
	return len(record) >= recordHeaderSize && littleEndian.Uint32(record) == keyChecksum(key, len(record)-recordHeaderSize)
}

// recordValue returns the value of a record whose key is intact.
func recordValue(record []byte) (value []byte, intact bool) {
	value = record[recordHeaderSize:]
	return value, littleEndian.Uint32(record[4:]) == checksum(littleEndian.Uint32(record), value)
}

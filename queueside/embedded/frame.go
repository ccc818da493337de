package embedded

import (
	"encoding/binary"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/overlay"
)

// A frame holds one group. It fills whole blocks, so that a torn write cannot
// harm the frame before it. Its content, a length and then the operations, is
// spread over sectors that can each be judged alone:
//
//	generation | sequence | content | checksum | generation
const (
	blockSize  = 4096
	sectorSize = 512

	sequenceAt = 4
	contentAt  = 8
	checksumAt = sectorSize - 8
	endStampAt = sectorSize - 4

	sectorContent = checksumAt - contentAt
	blockContent  = sectorContent * (blockSize / sectorSize)
	lengthSize    = 8
)

var littleEndian = binary.LittleEndian

// position names a frame. Sequence numbers run on across generations, and wrap.
type position struct{ generation, sequence uint32 }

type sector []byte

func (s sector) seal(at position) {
	littleEndian.PutUint32(s, at.generation)
	littleEndian.PutUint32(s[sequenceAt:], at.sequence)
	littleEndian.PutUint32(s[checksumAt:], checksum(at.generation, s[sequenceAt:checksumAt]))
	littleEndian.PutUint32(s[endStampAt:], at.generation)
}

func (s sector) sequence() uint32 { return littleEndian.Uint32(s[sequenceAt:]) }

type verdict int

const (
	// sectorStale was not written, or only in part, in this generation.
	sectorStale verdict = iota
	sectorIntact
	// sectorDamaged was written from end to end, and has changed since.
	sectorDamaged
)

func (s sector) judge(generation uint32) verdict {
	begun, ended := littleEndian.Uint32(s) == generation, littleEndian.Uint32(s[endStampAt:]) == generation
	switch {
	case !begun && !ended:
		return sectorStale
	case littleEndian.Uint32(s[checksumAt:]) == checksum(generation, s[sequenceAt:checksumAt]):
		return sectorIntact
	case begun && ended:
		return sectorDamaged
	default:
		return sectorStale
	}
}

// frameSize is the space that operations of the given length take on disk.
func frameSize(length int64) int64 {
	return (lengthSize + length + blockContent - 1) / blockContent * blockSize
}

// opKind is part of the stored format.
type opKind byte

const (
	opSet opKind = iota + 1
	opCreate
	opDelete
)

// operation is one write. It is stored as its kind, the lengths of its key and
// value, and then those.
type operation struct {
	kind  opKind
	key   string
	value []byte
}

func (op operation) appendHeader(dst []byte) []byte {
	header := queueside.Encoder(append(dst, byte(op.kind)))
	header.Uint(uint64(len(op.key)))
	header.Uint(uint64(len(op.value)))
	return header
}

// decodeOperation returns an operation whose value shares the decoder's bytes.
func decodeOperation(d *queueside.Decoder) operation {
	kind, keySize, valueSize := opKind(d.Uint()), d.Uint(), d.Uint()
	return operation{kind, string(d.Raw(keySize)), d.Raw(valueSize)}
}

func (op operation) apply(to *overlay.Overlay) {
	switch op.kind {
	case opSet:
		to.Set(op.key, op.value)
	case opCreate:
		to.Create(op.key, op.value)
	case opDelete:
		to.Delete(op.key)
	}
}

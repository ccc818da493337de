package embedded

import (
	"errors"
	"fmt"
	"os"
)

const (
	journalMagic = "txgate journal\n\x00"
	// writeBufferSize is the most that one system call writes.
	writeBufferSize = 1 << 20
	// largeWrite is the size from which lengthening a file costs less than
	// filling it beforehand.
	largeWrite = 64 << 10
)

// segmentName is the file that holds a generation. The two take turns.
func segmentName(generation uint32) string { return fmt.Sprintf("journal.%d", generation%2) }

// segmentHeader is the first block of a segment, which never changes.
func segmentHeader(version uint32) []byte {
	header := littleEndian.AppendUint32([]byte(journalMagic), version)
	header = littleEndian.AppendUint32(header, checksum(0, header))
	return append(header, zeros[:blockSize-len(header)]...)
}

// createJournal makes two empty segments, in place of any that exist.
func createJournal(dir *directory) error {
	for generation := range uint32(2) {
		f, err := os.OpenFile(dir.path(segmentName(generation)), os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = f.Write(segmentHeader(formatVersion))
		if err := errors.Join(err, f.Truncate(blockSize), dir.syncFile(f), f.Close()); err != nil {
			return err
		}
	}
	return dir.syncNames()
}

// journal appends frames.
type journal struct {
	dir         *directory
	segments    [2]segment
	segmentSize int64

	// next is the next frame, and offset its place in its segment.
	next   position
	offset int64

	// buffer[:used] is the part of a frame that is not yet written.
	buffer []byte
	used   int
	err    error
}

type segment struct {
	file *os.File
	// filled is the file's length. Writing within it changes no metadata, which
	// would cost a second write to the disk.
	filled int64
}

func openJournal(dir *directory, next position, segmentSize int64) (*journal, error) {
	j := &journal{dir: dir, segmentSize: segmentSize, next: next, offset: blockSize, buffer: alignedBuffer(writeBufferSize)}
	for i := range j.segments {
		if err := j.segments[i].open(dir.path(segmentName(uint32(i))), segmentSize); err != nil {
			return nil, errors.Join(err, j.close())
		}
	}
	return j, nil
}

func (s *segment) open(path string, size int64) (err error) {
	if s.file, err = openSynced(path); err != nil {
		return err
	}
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	s.filled = info.Size() / blockSize * blockSize
	if s.filled >= size {
		return nil
	}
	// Take the space now, while the disk has it.
	if err = setAside(s.file, s.filled, size); errors.Is(err, errors.ErrUnsupported) {
		err = writeZeros(s.file, s.filled, size)
		s.filled = size
	}
	if err != nil {
		return fmt.Errorf("make room for %s: %w", path, err)
	}
	return nil
}

// append makes the operations durable, as one frame.
func (j *journal) append(ops []operation) error {
	var scratch [32]byte
	length := encodedLength(ops)
	j.put(littleEndian.AppendUint64(scratch[:0], uint64(length)))
	for _, op := range ops {
		j.put(op.appendHeader(scratch[:0]))
		j.put(bytesOf(op.key))
		j.put(op.value)
	}
	j.put(zeros[:frameSize(length)/blockSize*blockContent-lengthSize-length])
	j.flush()
	j.next.sequence++
	return j.err
}

func encodedLength(ops []operation) (length int64) {
	var scratch [32]byte
	for _, op := range ops {
		length += int64(len(op.appendHeader(scratch[:0])) + len(op.key) + len(op.value))
	}
	return length
}

// overruns reports that a frame would run past the space that a used segment owns.
func (j *journal) overruns(ops []operation) bool {
	return j.offset > blockSize && j.offset+frameSize(encodedLength(ops)) > j.segmentSize
}

// put lays content out in sectors.
func (j *journal) put(content []byte) {
	for len(content) > 0 {
		start := j.used / sectorSize * sectorSize
		j.used = max(j.used, start+contentAt)
		n := copy(j.buffer[j.used:start+checksumAt], content)
		content, j.used = content[n:], j.used+n
		if j.used == start+checksumAt {
			j.used = start + sectorSize
			sector(j.buffer[start:j.used]).seal(j.next)
			if j.used == len(j.buffer) {
				j.flush()
			}
		}
	}
}

func (j *journal) flush() {
	s, blocks, at := &j.segments[j.next.generation%2], j.buffer[:j.used], j.offset
	j.offset, j.used = j.offset+int64(j.used), 0
	if j.err == nil && j.offset > s.filled {
		// Fill ahead in steps, so that a new store opens at once.
		if s.filled = j.offset; len(blocks) < largeWrite {
			s.filled = max(j.offset, min(2*j.offset, j.offset+int64(len(zeros)), j.segmentSize))
			j.err = writeZeros(s.file, j.offset, s.filled)
		}
	}
	if j.err == nil && len(blocks) > 0 {
		j.err = j.dir.durably(s.file.Name(), func() error { return writeSynced(s.file, blocks, at) })
	}
}

// full leaves a margin, in which most frames fit.
func (j *journal) full() bool { return j.offset >= j.segmentSize-j.segmentSize/4 }

// turn starts the next generation, over the one before this.
func (j *journal) turn() {
	j.next.generation++
	j.offset = blockSize
	if s := &j.segments[j.next.generation%2]; s.filled > j.segmentSize && s.file.Truncate(j.segmentSize) == nil {
		s.filled = j.segmentSize
	}
}

func (j *journal) close() (err error) {
	for _, s := range j.segments {
		if s.file != nil {
			err = errors.Join(err, s.file.Close())
		}
	}
	return err
}

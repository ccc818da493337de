package embedded

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/overlay"
)

// generation is the writes of one turn of the journal.
type generation struct {
	writes *overlay.Overlay
	// end is where the following generation starts.
	end position
}

// replay reads the two generations that the tree may lack. On damage it also
// returns the groups that came before the damage.
func replay(dir *directory, from position) (found [2]generation, err error) {
	for i := range found {
		r := segmentReader{path: dir.path(segmentName(from.generation)), next: from, writes: new(overlay.Overlay)}
		if err == nil {
			err = r.read()
		}
		from = position{from.generation + 1, r.next.sequence}
		found[i] = generation{r.writes, from}
	}
	return found, err
}

// segmentReader reads one generation. Each sector decides as follows.
//
//	intact, of the expected frame   it is taken; a whole frame is applied
//	stale                           the journal ends here: its last write was torn, so never acknowledged
//	intact, of any other frame      damage: that frame was written after the expected one was synced
//	damaged                         damage, even in the last frame
//	of a later generation           damage: the tree has lost a checkpoint
type segmentReader struct {
	path   string
	next   position
	writes *overlay.Overlay
	// content is what has been read of the next frame.
	content []byte
}

func (r *segmentReader) read() error {
	f, err := os.Open(r.path)
	if errors.Is(err, os.ErrNotExist) {
		return damaged(r.path, "the file is missing")
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	in := bufio.NewReaderSize(f, 256<<10)
	if err := r.readHeader(in); err != nil {
		return err
	}

	s, endedAt := make(sector, sectorSize), int64(0)
	for offset := int64(blockSize); ; offset += sectorSize {
		if _, err := io.ReadFull(in, s); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch verdict := s.judge(r.next.generation); {
		case verdict == sectorDamaged:
			return damaged(r.path, "the sector at byte %d fails its checksum", offset)
		case verdict == sectorStale && endedAt == 0:
			endedAt = offset
			if stamp := littleEndian.Uint32(s); stamp > r.next.generation && s.judge(stamp) == sectorIntact {
				return damaged(r.path, "it holds generation %d, but %s needs generation %d", stamp, treeName, r.next.generation)
			}
		case verdict == sectorIntact && s.sequence() != r.next.sequence:
			return damaged(r.path, "commit %d is missing before byte %d, where commit %d follows", r.next.sequence, offset, s.sequence())
		case verdict == sectorIntact && endedAt == 0:
			if err := r.take(s, offset+sectorSize); err != nil {
				return err
			}
		}
	}
}

func (r *segmentReader) readHeader(in io.Reader) error {
	header := make([]byte, blockSize)
	if _, err := io.ReadFull(in, header); err != nil {
		return damaged(r.path, "its header cannot be read: %v", err)
	}
	version, used := littleEndian.Uint32(header[len(journalMagic):]), len(journalMagic)+8
	if !bytes.Equal(header[:used], segmentHeader(version)[:used]) {
		return damaged(r.path, "its header fails its checksum")
	}
	return checkVersion(r.path, uint64(version))
}

// take adds a sector to the frame, and applies the frame if it ends there.
func (r *segmentReader) take(s sector, end int64) error {
	r.content = append(r.content, s[contentAt:checksumAt]...)
	length := littleEndian.Uint64(r.content)
	if end%blockSize != 0 || length > uint64(len(r.content)-lengthSize) {
		return nil
	}
	for d := queueside.NewDecoder(r.content[lengthSize:][:length]); d.More(); {
		op := decodeOperation(d)
		if d.Err() != nil {
			return damaged(r.path, "the commit that ends at byte %d cannot be decoded", end)
		}
		op.value = bytes.Clone(op.value)
		op.apply(r.writes)
	}
	r.content = r.content[:0]
	r.next.sequence++
	return nil
}

// oldestPosition is where to replay from when the tree's own position is lost.
// Replaying what the tree has does no harm, as long as all that followed it is
// replayed too.
func oldestPosition(dir *directory) position {
	var first [2]position
	for i := range first {
		if f, err := os.Open(dir.path(segmentName(uint32(i)))); err == nil {
			s := make(sector, sectorSize)
			if _, err := f.ReadAt(s, blockSize); err == nil && s.judge(littleEndian.Uint32(s)) == sectorIntact {
				first[i] = position{littleEndian.Uint32(s), s.sequence()}
			}
			_ = f.Close()
		}
	}
	older, newer := first[0], first[1]
	if older.generation > newer.generation {
		older, newer = newer, older
	}
	if older.generation > 0 && older.generation+1 == newer.generation {
		return older
	}
	return position{max(newer.generation, 1), newer.sequence}
}

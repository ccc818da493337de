package embedded

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/txgate/txgate/queueside"
)

// A backup is archiveMagic and then entries, each with a checksum that runs on
// from the one before:
//
//	key length | value length | checksum | key | value | checksum
//
// The first and the last entry have no key. The first holds the format version
// and about how many records follow. The last is empty, or says why the backup
// could not be completed.
const (
	archiveMagic      = "txgate backup\n\x00\x00"
	archiveBufferSize = 256 << 10
)

type archiveWriter struct {
	out *bufio.Writer
	sum uint32
}

// writeArchive writes the records that source visits.
func writeArchive(w io.Writer, estimate int64, source func(visitor) error) error {
	a := archiveWriter{out: bufio.NewWriterSize(w, archiveBufferSize)}
	var header queueside.Encoder
	header.Uint(formatVersion)
	header.Int(estimate)
	_, _ = a.out.WriteString(archiveMagic) // The writer keeps its first error.
	_ = a.entry("", header)
	var failure []byte
	err := source(a.entry)
	if err != nil {
		failure = []byte(err.Error())
	}
	_ = a.entry("", failure)
	if flushErr := a.out.Flush(); flushErr != nil {
		return flushErr
	}
	return err
}

func (a *archiveWriter) entry(key string, value []byte) error {
	lengths := littleEndian.AppendUint32(a.out.AvailableBuffer(), uint32(len(key)))
	a.write(littleEndian.AppendUint32(lengths, uint32(len(value))))
	_ = a.writeSum()
	a.write(bytesOf(key))
	a.write(value)
	return a.writeSum()
}

func (a *archiveWriter) write(b []byte) {
	a.sum = checksum(a.sum, b)
	_, _ = a.out.Write(b)
}

func (a *archiveWriter) writeSum() error {
	_, err := a.out.Write(littleEndian.AppendUint32(a.out.AvailableBuffer(), a.sum))
	return err
}

// ErrNotBackup means that a file is something else.
var ErrNotBackup = errors.New("this is not a file that `txgate backup` wrote")

type archiveReader struct {
	in     *bufio.Reader
	offset int64
	sum    uint32
	buffer bytes.Buffer
}

// readArchive checks a backup and visits its records.
func readArchive(r io.Reader, progress Progress, visit visitor) (Summary, error) {
	a := archiveReader{in: bufio.NewReaderSize(r, archiveBufferSize), offset: int64(len(archiveMagic))}
	magic, err := a.in.Peek(len(archiveMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return Summary{}, err
	} else if string(magic) != archiveMagic {
		return Summary{}, ErrNotBackup
	}
	_, _ = a.in.Discard(len(archiveMagic))
	_, header, err := a.entry()
	if err != nil {
		return Summary{}, err
	}
	d := queueside.NewDecoder(header)
	if err := checkVersion("the backup", d.Uint()); err != nil {
		return Summary{}, err
	}
	var summary Summary
	visit = summary.counting(d.Int(), progress, visit)
	for {
		switch key, value, err := a.entry(); {
		case err != nil:
			return summary, err
		case key == "" && len(value) > 0:
			return summary, fmt.Errorf("the backup is incomplete: %s", value)
		case key == "":
			return summary, nil
		default:
			if err := visit(key, value); err != nil {
				return summary, err
			}
		}
	}
}

func (a *archiveReader) entry() (key string, value []byte, err error) {
	lengths, err := a.checked(8)
	if err != nil {
		return "", nil, err
	}
	keySize, valueSize := int64(littleEndian.Uint32(lengths)), int64(littleEndian.Uint32(lengths[4:]))
	if keySize > maxKeySize || valueSize > maxValueSize {
		return "", nil, damaged("the backup", "the record at byte %d is too large", a.offset)
	}
	content, err := a.checked(keySize + valueSize)
	if err != nil {
		return "", nil, err
	}
	return string(content[:keySize]), content[keySize:], nil
}

// checked reads bytes and their checksum. Its memory grows only as they arrive.
func (a *archiveReader) checked(size int64) ([]byte, error) {
	a.buffer.Reset()
	if n, err := io.CopyN(&a.buffer, a.in, size+4); errors.Is(err, io.EOF) {
		return nil, damaged("the backup", "it is cut short at byte %d", a.offset+n)
	} else if err != nil {
		return nil, err
	}
	b := a.buffer.Bytes()
	if a.sum = checksum(a.sum, b[:size]); a.sum != littleEndian.Uint32(b[size:]) {
		return nil, damaged("the backup", "bytes %d to %d fail their checksum", a.offset, a.offset+size+4)
	}
	a.offset += size + 4
	return b[:size], nil
}

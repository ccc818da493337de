package engine

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn"
)

// step is an event, and what was staged with it.
type step struct {
	txn.Event
	// ops are an Accepted step's operations. A kept part has one, without a
	// body, if it gave the message's targets or fields.
	ops []Operation
	// claimed is the message that a get took.
	claimed queueside.ID

	// A fragment's bytes are a chunk of blob.
	blob        queueside.ID
	size        int
	last        bool
	hasPriority bool
	sum         []byte
}

// bytes is what the step adds to its user's staged bytes.
func (s *step) bytes() int64 {
	if s.Part == 0 {
		return stagedBytes(s.ops)
	}
	bytes := int64(s.size)
	for _, op := range s.ops {
		bytes += int64(op.Message.HeaderSize())
	}
	return bytes
}

func stagedBytes(ops []Operation) (bytes int64) {
	for _, op := range ops {
		bytes += op.Message.Size() + int64(op.Message.HeaderSize())
		for _, target := range op.Targets {
			bytes += int64(len(target.Name) + len(target.Via))
		}
	}
	return bytes
}

func (s *step) encode() []byte {
	size := 64 + len(s.ID)
	for _, op := range s.ops {
		size += op.Message.EncodedSize()
	}
	e := make(queueside.Encoder, 0, size)
	e.Uint(uint64(s.Kind))
	e.Text(s.ID)
	e.Uint(uint64(s.Part))
	e.Fixed(s.Digest)
	e.Uint(uint64(s.Operations))
	e.Uint(uint64(len(s.ops)))
	for _, op := range s.ops {
		e.Uint(uint64(len(op.Targets)))
		for _, target := range op.Targets {
			e.Uint(uint64(target.Kind))
			e.Text(target.Name)
			e.Text(target.Via)
			e.Bool(target.Direct)
		}
		e.Message(op.Message)
	}
	if e.Bool(s.claimed != queueside.ID{}); s.claimed != (queueside.ID{}) {
		e = append(e, s.claimed[:]...)
	}
	if s.Kind == txn.PartKept {
		e = append(e, s.blob[:]...)
		e.Uint(uint64(s.size))
		e.Bool(s.last)
		e.Bool(s.hasPriority)
		e.Bytes(s.sum)
	}
	return e
}

func decodeStep(tx *manager.Tx, record queueside.Record) *step {
	s, d := &step{}, queueside.NewDecoder(record.Value)
	s.Kind, s.ID, s.Part = txn.EventKind(d.Uint()), d.Text(), uint32(d.Uint())
	s.Digest, s.Operations = d.Fixed(), int(d.Uint())
	s.ops = make([]Operation, d.Count())
	for i := range s.ops {
		op := Operation{Targets: make([]Target, d.Count()), Message: &queueside.Message{}}
		for j := range op.Targets {
			op.Targets[j] = Target{Kind: TargetKind(d.Uint()), Name: d.Text(), Via: d.Text(), Direct: d.Bool()}
		}
		d.Message(op.Message)
		s.ops[i] = op
	}
	if d.Bool() {
		copy(s.claimed[:], d.Raw(uint64(len(s.claimed))))
	}
	if s.Kind == txn.PartKept {
		copy(s.blob[:], d.Raw(uint64(len(s.blob))))
		s.size, s.last, s.hasPriority = int(d.Uint()), d.Bool(), d.Bool()
		if sum := d.Bytes(); len(sum) > 0 {
			s.sum = sum
		}
	}
	tx.Decoded(record.Key, d)
	return s
}

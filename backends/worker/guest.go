package worker

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// A Session is one instance of a model inside a guest that is written in Go.
type Session interface {
	// Run computes the named outputs, or all if there are none, into memory from alloc.
	Run(inputs []protocol.Tensor, outputs []string, alloc Alloc) ([]protocol.Tensor, error)
}

// An Alloc returns size bytes that last until the outputs have been sent.
type Alloc func(size int) ([]byte, error)

// Serve is the main function of a guest. It passes the Load message's JSON to
// open, and serves the sessions until the host closes the socket.
func Serve(open func(load []byte) ([]Session, error)) error {
	socket, err := net.FileConn(os.NewFile(socketFD, "host"))
	if err != nil {
		return errors.New("a worker is started by the server, not by hand")
	}
	g := &guest{socket: socket, file: os.NewFile(slabFD, "slabs"), mapped: map[uint64][]byte{}}
	in := bufio.NewReaderSize(socket, 64<<10)
	var load Message
	if err := load.Read(in); err != nil {
		return err
	}
	sessions, err := open(load.Meta)
	if g.send((&Message{Kind: Ready}).Fail(err)); err != nil {
		return nil //nolint:nilerr // the host reports it
	}
	runners := make([]*runner, len(sessions))
	for i, session := range sessions {
		// A lot must not wait for room, or it would hold up the other sessions' lots.
		runners[i] = &runner{guest: g, Session: session, index: uint64(i), batches: make(chan []*Message, 256), allocated: make(chan *Message, 1)}
		go runners[i].run()
	}
	go hearAsides(runners)
	for batch := []*Message(nil); ; {
		m := new(Message)
		if err := m.Read(in); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if batch = append(batch, m); m.Kind == Execute {
			runners[m.Arg].batches <- batch
			batch = nil
		}
	}
}

// hearAsides heeds only Answers: a run is too short to be worth cancelling, and no response is held back.
func hearAsides(runners []*runner) {
	in := bufio.NewReader(os.NewFile(asideFD, "asides"))
	for m := new(Message); m.Read(in) == nil; m = new(Message) {
		if m.Kind == Answer {
			runners[m.ID].allocated <- m
		}
	}
}

type guest struct {
	socket net.Conn // each Write is whole
	file   *os.File

	mu     sync.Mutex
	mapped map[uint64][]byte
}

// send ignores a failure, which means that the host is gone and Serve is about to return.
func (g *guest) send(m *Message) { _, _ = g.socket.Write(m.Append(nil)) }

func (g *guest) bytes(e *Extent) (data []byte, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	mem := g.mapped[e.Slab]
	if mem == nil {
		if mem, err = slab.Map(g.file, int64(e.Slab), int(e.SlabSize)); err != nil {
			return nil, err
		}
		g.mapped[e.Slab] = mem
	}
	return mem[e.Offset : e.Offset+e.Size], nil
}

// A runner runs one session's batches: Requests followed by their Execute.
type runner struct {
	*guest
	Session
	index     uint64
	batches   chan []*Message
	allocated chan *Message

	// The rest describes the current batch.
	offers  []Tensor
	outputs map[*byte]Extent // by their first byte
	loans   []uint64
}

func (r *runner) run() {
	r.outputs = map[*byte]Extent{}
	var out []byte
	for batch := range r.batches {
		execute := batch[len(batch)-1]
		r.offers, r.loans, out = execute.Tensors, r.loans[:0], out[:0]
		clear(r.outputs)
		for _, m := range batch {
			for _, t := range m.Tensors {
				if t.Extent != nil {
					r.loans = append(r.loans, t.Extent.Slab)
				}
			}
		}
		for _, request := range batch[:len(batch)-1] {
			start := time.Now()
			tensors, err := r.call(request)
			out = (&Message{Kind: Response, Flags: Final, ID: request.ID, Arg: uint64(time.Since(start)), Tensors: tensors}).Fail(err).Append(out)
		}
		if len(r.loans) > 0 {
			out = (&Message{Kind: Release, Meta: protocol.BytesOf(r.loans)}).Append(out)
		}
		out = (&Message{Kind: Done, ID: execute.ID}).Append(out)
		_, _ = r.socket.Write(out) // as in send
	}
}

func (r *runner) call(request *Message) (_ []Tensor, err error) {
	var meta RequestMeta
	if len(request.Meta) > 0 {
		if err := json.Unmarshal(request.Meta, &meta); err != nil {
			return nil, err
		}
	}
	inputs := make([]protocol.Tensor, len(request.Tensors))
	for i, t := range request.Tensors {
		if inputs[i] = t.Tensor; t.Extent != nil {
			if inputs[i].Data, err = r.bytes(t.Extent); err != nil {
				return nil, err
			}
		}
	}
	outputs, err := r.Run(inputs, meta.Outputs, r.alloc)
	wire := make([]Tensor, len(outputs))
	for i, t := range outputs {
		if wire[i].Tensor = t; len(t.Data) >= slab.Threshold {
			if extent, ok := r.outputs[&t.Data[0]]; ok {
				wire[i].Extent = &extent
			}
		}
	}
	return wire, err
}

func (r *runner) alloc(size int) ([]byte, error) {
	if size < slab.Threshold {
		return make([]byte, size, (size+7)&^7), nil
	}
	var extent Extent
	if i := slices.IndexFunc(r.offers, func(t Tensor) bool { return t.Extent.Size >= uint64(size) }); i >= 0 {
		extent = *r.offers[i].Extent
		r.offers = slices.Delete(r.offers, i, i+1)
	} else {
		r.send(&Message{Kind: Allocate, ID: r.index, Arg: uint64(size)})
		reply := <-r.allocated
		if err := reply.Err(); err != nil {
			return nil, err
		}
		extent = *reply.Tensors[0].Extent
		r.loans = append(r.loans, extent.Slab)
	}
	extent.Size = uint64(size)
	data, err := r.bytes(&extent)
	if err == nil {
		r.outputs[&data[0]] = extent
	}
	return data, err
}

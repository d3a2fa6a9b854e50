package worker

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/internal/socket"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

var sample = Message{Kind: Response, Flags: Final, ID: 2, Arg: 7, Meta: []byte("{}"), Tensors: []Tensor{
	{Tensor: protocol.NewTensor("a", protocol.Uint8, protocol.Shape{3}, []uint8{1, 2, 3})},
	{Tensor: protocol.Tensor{Name: "b", Type: protocol.Uint8, Shape: protocol.Shape{16}}, Extent: &Extent{SlabSize: slab.Threshold, Offset: 8, Size: 16}},
}}

func read(encoded []byte) (m Message, err error) {
	err = m.Read(bufio.NewReader(bytes.NewReader(encoded)))
	return m, err
}

// The Python guest has its own copy of this layout.
func TestTheLayoutIsAsSpecified(t *testing.T) {
	want := strings.Join(strings.Fields(`
		94000000 42 01 0200  0200000000000000 0700000000000000 0200000000000000 7b7d000000000000
		11000000 00000000 0300000000000000  0201000000000000 0300000000000000 6100000000000000  0102030000000000
		11000000 01000000 1000000000000000  0201000000000000 1000000000000000 6200000000000000
		0000000000000000 0080000000000000 0800000000000000`), "")
	encoded := sample.Append(nil)
	if got := hex.EncodeToString(encoded); got != want {
		t.Fatalf("got\n%s, want\n%s", got, want)
	}
	if got, err := read(encoded); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("read back %+v, %v", got, err)
	}
}

func TestAMessageThatIsCutShortOrTooLongIsRefused(t *testing.T) {
	encoded := sample.Append(nil)
	for size := 4; size < len(encoded); size++ {
		if _, err := read(append(le.AppendUint32(nil, uint32(size-4)), encoded[4:size]...)); !errors.Is(err, errMalformed) {
			t.Errorf("%d of %d bytes gave %v", size, len(encoded), err)
		}
	}
	if _, err := read(le.AppendUint32(nil, maxMessage)); !errors.Is(err, errMalformed) {
		t.Errorf("a huge message gave %v", err)
	}
}

func TestAFailureKeepsItsKind(t *testing.T) {
	m, err := read((&Message{Kind: Response}).Fail(protocol.NotFound.Errorf("100%% gone")).Append(nil))
	if err != nil || !errors.Is(m.Err(), protocol.NotFound) || m.Err().Error() != "100% gone" {
		t.Errorf("got %v, %v", m.Err(), err)
	}
}

type refuser struct{}

func (refuser) Infer(context.Context, *protocol.Request, func(*protocol.Response) error) error {
	return protocol.NotFound
}

// FuzzHost plays a guest that says anything. The call in flight must end exactly once, and no slab may leak.
func FuzzHost(f *testing.F) {
	f.Add((&Message{Kind: Done, ID: 1}).Append((&Message{Kind: Release, Meta: make([]byte, 8)}).Append(sample.Append(nil))))
	f.Add((&Message{Kind: Allocate, ID: 1, Arg: 1 << 16}).Append(nil))
	f.Add((&Message{Kind: Abandon, ID: 1}).Append((&Message{Kind: Infer, ID: 1, Meta: []byte(`{"parameters":{}}`), Tensors: sample.Tensors}).Append(nil)))
	f.Add((&Message{Kind: Probed, ID: 1}).Append((&Message{Kind: Query, ID: 1}).Append((&Message{Kind: Note}).Append(nil))))
	f.Add((&Message{Kind: Response, ID: 2}).Fail(io.EOF).Append(nil))
	pool := newPool(f)
	options := &Options{
		Env:    backends.Env{Pool: pool, Inferer: refuser{}, Log: slog.New(slog.DiscardHandler)},
		Oblige: func(context.Context, []byte) (any, error) { return nil, nil },
	}
	closed, theirs, err := socketPair()
	if err := errors.Join(err, closed.Close(), theirs.Close()); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		h := newHost(&process{socket: closed, aside: socket.Wrap(closed)}, options)
		h.in = bufio.NewReader(bytes.NewReader(said))
		call, responses := newCall(t, "x", slab.Threshold)
		s := &seat{done: make(chan struct{}, 1)}
		batch := &backends.Batch{Calls: []*backends.Call{call}}
		h.calls[2], h.lots[1] = flight{Call: call, batch: batch, seat: s}, &lot{batches: []*backends.Batch{batch}, seat: s}
		if _, err := h.loans.lend(call.Inputs, nil); err != nil {
			t.Fatal(err)
		}
		_, _ = h.next()
		h.fail(io.EOF)
		<-s.done
		for i, resp := range *responses {
			if resp.Release(); resp.Final != (i == len(*responses)-1) {
				t.Errorf("response %d of %d has Final %v", i, len(*responses), resp.Final)
			}
		}
		eventually(t, "every slab is back", func() bool { return len(*responses) > 0 && pool.InUse() == 0 })
	})
}

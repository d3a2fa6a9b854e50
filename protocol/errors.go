package protocol

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/protocol/slab"
)

// A Kind classifies an error. Test for one with errors.Is(err, protocol.NotFound).
// The numbers are Triton's error codes.
type Kind uint8

// The kinds of error.
const (
	Unknown Kind = iota
	Internal
	NotFound
	InvalidArgument
	Unavailable
	Unsupported
	AlreadyExists
	Cancelled
)

var kinds = [...]struct {
	text string
	http int
	grpc codes.Code
}{
	Unknown:         {"unknown error", http.StatusBadRequest, codes.Unknown},
	Internal:        {"internal error", http.StatusInternalServerError, codes.Internal},
	NotFound:        {"not found", http.StatusNotFound, codes.NotFound},
	InvalidArgument: {"invalid argument", http.StatusBadRequest, codes.InvalidArgument},
	Unavailable:     {"unavailable", http.StatusServiceUnavailable, codes.Unavailable},
	Unsupported:     {"unsupported", http.StatusNotImplemented, codes.Unimplemented},
	AlreadyExists:   {"already exists", http.StatusBadRequest, codes.AlreadyExists},
	Cancelled:       {"cancelled", http.StatusBadRequest, codes.Canceled},
}

func (k Kind) Error() string { return kinds[k.known()].text }

func (k Kind) known() Kind {
	if int(k) >= len(kinds) {
		return Unknown
	}
	return k
}

// HTTPStatus returns the status that an error of this kind gets over HTTP.
func (k Kind) HTTPStatus() int { return kinds[k.known()].http }

// Errorf formats an error of this kind. The kind adds nothing to its text.
func (k Kind) Errorf(format string, args ...any) error {
	return &kindError{k.known(), fmt.Errorf(format, args...)}
}

type kindError struct {
	kind Kind
	error
}

func (e *kindError) Unwrap() []error { return []error{e.kind, e.error} }

// KindOf returns the outermost kind in err's chain; an error without one is Internal.
func KindOf(err error) Kind {
	if kind, ok := errors.AsType[Kind](err); ok {
		return kind
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return Cancelled
	case errors.Is(err, slab.ErrExhausted):
		return Unavailable
	}
	return Internal
}

// ToGRPC turns err into a gRPC status error. Nil and status errors stay as they are.
func ToGRPC(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if errors.Is(err, context.DeadlineExceeded) && KindOf(err) == Cancelled {
		return status.Error(codes.DeadlineExceeded, err.Error())
	}
	return status.Error(kinds[KindOf(err).known()].grpc, err.Error())
}

// FromGRPC turns a gRPC status error into an error with a kind.
// Any other error, and nil, stays as it is.
func FromGRPC(err error) error {
	s, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	if s.Code() == codes.DeadlineExceeded {
		return Cancelled.Errorf("%w", context.DeadlineExceeded)
	}
	for kind, row := range kinds {
		if row.grpc == s.Code() {
			return Kind(kind).Errorf("%s", s.Message())
		}
	}
	return Unknown.Errorf("%s", s.Message())
}

// KindOfHTTP returns the kind that an HTTP error status stands for.
func KindOfHTTP(code int) Kind {
	for _, kind := range []Kind{InvalidArgument, Internal, NotFound, Unavailable, Unsupported} {
		if kind.HTTPStatus() == code {
			return kind
		}
	}
	return Unknown
}

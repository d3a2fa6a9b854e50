package observe

import (
	"bufio"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"
)

const (
	// fileMode keeps other users out of files that hold clients' addresses and data.
	fileMode = 0o640
	// flushAfter is how long a record may wait in memory.
	flushAfter = 200 * time.Millisecond
)

// A spool writes records to a file, in large pieces, from any number of goroutines.
type spool struct {
	log *slog.Logger
	// The separator goes between records, and the closing after the last.
	separator, closing string

	mu      sync.Mutex
	file    *os.File // nil once closed
	buffer  *bufio.Writer
	size    int64 // of the records so far
	pending bool  // a flush is on its way
	failing bool  // the last one failed, and that was logged
}

func newSpool(file *os.File, log *slog.Logger) *spool {
	return &spool{log: log, file: file, buffer: bufio.NewWriterSize(file, 64<<10)}
}

// createArray starts a file that will be a JSON array. Each record is one or more of its elements.
func createArray(path string, log *slog.Logger) (*spool, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return nil, err
	}
	s := newSpool(file, log)
	s.separator, s.closing = ",\n", "]\n"
	_ = s.buffer.WriteByte('[')
	return s, nil
}

// write adds a record, and returns the size of all so far. The next flush reports any error.
func (s *spool) write(record []byte) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return 0
	}
	if s.size > 0 {
		_, _ = s.buffer.WriteString(s.separator)
	}
	_, _ = s.buffer.Write(record)
	s.size += int64(len(record))
	if !s.pending {
		s.pending = true
		time.AfterFunc(flushAfter, s.flush)
	}
	return s.size
}

func (s *spool) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending = false; s.file != nil {
		s.report(s.buffer.Flush())
	}
}

// report logs the first of a run of errors, and lets writing resume, as when a full disk has room again.
func (s *spool) report(err error) {
	if err != nil && !s.failing {
		s.log.Error("records are being lost", "error", err)
	}
	s.failing = err != nil
	s.buffer.Reset(s.file)
}

func (s *spool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return
	}
	_, _ = s.buffer.WriteString(s.closing)
	err := s.buffer.Flush()
	if s.file != os.Stdout {
		err = errors.Join(err, s.file.Close())
	}
	s.report(err)
	s.file = nil
}

package video

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/neso/neso/yolo"
)

// A Record is one line of a detection file.
type Record struct {
	Source string      `json:"source,omitempty"` // if there may be several
	Frame  int         `json:"frame"`
	Time   float64     `json:"time"` // seconds
	Boxes  []RecordBox `json:"boxes"`
}

// A RecordBox is a detection in upright source pixels.
type RecordBox struct {
	XYXY  [4]float32 `json:"xyxy"`
	Score float32    `json:"score"`
	Class int        `json:"class"`
	Label string     `json:"label"`
}

func newRecord(source string, frame int, seconds float64, boxes []yolo.Box, metadata yolo.Metadata) Record {
	round := func(v, scale float64) float64 { return math.Round(v*scale) / scale }
	record := Record{source, frame, round(seconds, 1e6), make([]RecordBox, len(boxes))}
	for i, box := range boxes {
		for j, v := range box.XYXY {
			box.XYXY[j] = float32(round(float64(v), 100))
		}
		record.Boxes[i] = RecordBox{box.XYXY, float32(round(float64(box.Score), 1e4)), box.Class, metadata.Label(box.Class)}
	}
	return record
}

// Results takes records from any number of goroutines. Its files appear only when it is committed.
type Results struct {
	mu      sync.Mutex
	files   []*resultFile
	written bool
}

type resultFile struct {
	*staged
	file   *os.File
	buffer *bufio.Writer
	encode func(*bufio.Writer, Record) error
}

// NewResults starts a JSON lines file and a CSV file. An empty path is no file.
func NewResults(jsonPath, csvPath string) (*Results, error) {
	r := &Results{}
	err := errors.Join(r.add(jsonPath, "", encodeJSON), r.add(csvPath, "source,frame,time,class,label,score,x1,y1,x2,y2\n", encodeCSV))
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Results) add(path, header string, encode func(*bufio.Writer, Record) error) (err error) {
	if path == "" {
		return nil
	}
	f := &resultFile{encode: encode}
	if f.staged, err = stage(path); err != nil {
		return err
	}
	r.files = append(r.files, f)
	if f.file, err = os.OpenFile(f.temporary, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		return err
	}
	f.buffer = bufio.NewWriter(f.file)
	_, err = f.buffer.WriteString(header)
	return err
}

func encodeJSON(w *bufio.Writer, record Record) error { return json.NewEncoder(w).Encode(record) }

func encodeCSV(w *bufio.Writer, record Record) error {
	number := func(v float32) string { return strconv.FormatFloat(float64(v), 'f', -1, 32) }
	rows := make([][]string, len(record.Boxes))
	for i, b := range record.Boxes {
		rows[i] = []string{
			cell(record.Source), strconv.Itoa(record.Frame), strconv.FormatFloat(record.Time, 'f', -1, 64), strconv.Itoa(b.Class), cell(b.Label),
			number(b.Score), number(b.XYXY[0]), number(b.XYXY[1]), number(b.XYXY[2]), number(b.XYXY[3]),
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// cell keeps a spreadsheet from running text as a formula.
func cell(text string) string {
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}

// each stops at the first file that fails.
func (r *Results) each(do func(*resultFile) error) error {
	for _, f := range r.files {
		if err := do(f); err != nil {
			return fmt.Errorf("write %s: %w", f.path, err)
		}
	}
	return nil
}

func (r *Results) write(record Record) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written = true
	return r.each(func(f *resultFile) error {
		if err := f.encode(f.buffer, record); err != nil || f.folder != "" {
			return err
		}
		return f.buffer.Flush() // someone is reading as it is written
	})
}

func (r *Results) flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.each(func(f *resultFile) error { return f.buffer.Flush() })
}

// Commit moves the files into place, unless no frame has been recorded.
func (r *Results) Commit() error {
	if err := r.flush(); err != nil || !r.written {
		return err
	}
	return r.each(func(f *resultFile) error { return f.commit() })
}

// Close drops the files unless they were committed.
func (r *Results) Close() {
	for _, f := range r.files {
		f.file.Close()
		f.discard()
	}
}

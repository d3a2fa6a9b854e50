package video

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"math"
	"os"

	"github.com/neso/neso/yolo"
)

// A Record is one line of a detection file.
type Record struct {
	Frame int         `json:"frame"`
	Time  float64     `json:"time"` // seconds
	Boxes []RecordBox `json:"boxes"`
}

// A RecordBox is a detection in upright source pixels.
type RecordBox struct {
	XYXY  [4]float32 `json:"xyxy"`
	Score float32    `json:"score"`
	Class int        `json:"class"`
	Label string     `json:"label"`
}

func newRecord(f *Frame, metadata yolo.Metadata) Record {
	round := func(v, scale float64) float64 { return math.Round(v*scale) / scale }
	record := Record{f.Index, round(f.Seconds(), 1e6), make([]RecordBox, len(f.Boxes))}
	for i, box := range f.Boxes {
		for j, v := range box.XYXY {
			box.XYXY[j] = float32(round(float64(v), 100))
		}
		record.Boxes[i] = RecordBox{box.XYXY, float32(round(float64(box.Score), 1e4)), box.Class, metadata.Label(box.Class)}
	}
	return record
}

// ReadRecords reads a detection file.
func ReadRecords(in io.Reader) (records []Record, err error) {
	for decoder := json.NewDecoder(in); decoder.More(); {
		var record Record
		if err := decoder.Decode(&record); err != nil {
			return nil, err
		}
		records = append(records, record)
	}
	return records, nil
}

// A recordWriter writes a detection file, which appears only when it is committed.
type recordWriter struct {
	*staged
	*json.Encoder
	file   *os.File
	buffer *bufio.Writer
}

func createRecords(path string) (_ *recordWriter, err error) {
	w := &recordWriter{}
	if w.staged, err = stage(path); err != nil {
		return nil, err
	}
	if w.file, err = os.Create(w.temporary); err != nil {
		w.discard()
		return nil, err
	}
	w.buffer = bufio.NewWriter(w.file)
	w.Encoder = json.NewEncoder(w.buffer)
	return w, nil
}

func (w *recordWriter) Commit() error {
	if err := cmp.Or(w.buffer.Flush(), w.file.Close()); err != nil {
		return err
	}
	return w.commit()
}

func (w *recordWriter) Close() {
	w.file.Close()
	w.discard()
}

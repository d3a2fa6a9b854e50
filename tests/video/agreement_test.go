package video_test

import (
	"encoding/json"
	"image"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/neso/neso/clients/video"
	"github.com/neso/neso/tests/harness"
	"github.com/neso/neso/yolo"
	"github.com/neso/neso/yolo/shapes"
)

func readRecords(t *testing.T, path string) []video.Record {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var records []video.Record
	for decoder := json.NewDecoder(file); decoder.More(); {
		var record video.Record
		if err := decoder.Decode(&record); err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func annotate(t *testing.T, server *harness.Server, clip, output string) []video.Record {
	t.Helper()
	records := filepath.Join(t.TempDir(), "boxes.jsonl")
	harness.Run(t, harness.Program(t, "yoloclient"), "-u", server.GRPC, "parallel", clip, output, "8", "--json", records)
	return readRecords(t, records)
}

// agreement is the share of boxes scoring 0.35 or more that have a twin in the
// other file, at IoU 0.9 or more: the lower of the two directions.
func agreement(a, b []video.Record) float64 {
	share := func(from, to []video.Record) float64 {
		var found, all float64
		for i, record := range from {
			for _, box := range record.Boxes {
				if box.Score < 0.35 {
					continue
				}
				if all++; slices.ContainsFunc(to[i].Boxes, func(twin video.RecordBox) bool {
					return twin.Class == box.Class && yolo.IoU(yolo.Box{XYXY: box.XYXY}, yolo.Box{XYXY: twin.XYXY}) >= 0.9
				}) {
					found++
				}
			}
		}
		return found / all
	}
	return min(share(a, b), share(b, a))
}

func TestShapesAreFoundWhereTheyWereDrawn(t *testing.T) {
	size, frames := image.Pt(960, 540), 20
	clip := filepath.Join(t.TempDir(), "shapes.mp4")
	if err := shapes.WriteClip(t.Context(), clip, size, frames, "-preset", "ultrafast"); err != nil {
		t.Fatal(err)
	}
	for name, backend := range map[string]string{"openvino": "openvino", "onnxruntime": "onnxruntime", "without the ensemble": "openvino"} {
		t.Run(name, func(t *testing.T) {
			repository := harness.Add(t, "shapes", "--backend", backend, "--precision", "f32")
			if name != backend {
				if err := os.RemoveAll(filepath.Join(repository, "yolov11_detect")); err != nil {
					t.Fatal(err)
				}
			}
			records := annotate(t, harness.Serve(t, repository), clip, filepath.Join(t.TempDir(), "out.mp4"))
			if len(records) != frames {
				t.Fatalf("got %d frames, want %d", len(records), frames)
			}
			for n, record := range records {
				truth := shapes.Truth(size, n)
				if record.Frame != n || len(record.Boxes) != len(truth) {
					t.Fatalf("frame %d: got %+v, want %+v", n, record, truth)
				}
				for _, box := range record.Boxes {
					if yolo.IoU(yolo.Box{XYXY: box.XYXY}, truth[box.Class]) < 0.93 || box.Label != []string{"red", "green", "blue"}[box.Class] {
						t.Errorf("frame %d: got %+v, want %+v", n, box, truth[box.Class])
					}
				}
			}
		})
	}
}

// With -short, only the first frames of each clip are compared.
func TestDetectionsAgreeWithUltralytics(t *testing.T) {
	for _, c := range []struct {
		weights, clip, expected string
		want                    float64
	}{
		{"yolo11n-dynamic.onnx", "car-detection", "rect", 0.99},
		{"yolo11n-dynamic.onnx", "one-by-one-person-detection", "rect", 0.99},
		{"yolo11n.onnx", "car-detection", "square", 0.99},
		{"yolo11n_int8_openvino_model", "car-detection", "square", 0.9}, // quantised, so it differs from FP32, and between processors
	} {
		t.Run(c.weights+"/"+c.clip, func(t *testing.T) {
			clip, want := harness.Data(t, "video/"+c.clip+".mp4"), readRecords(t, harness.Data(t, "expected/"+c.clip+"."+c.expected+".jsonl"))
			if testing.Short() {
				whole := clip
				clip, want = filepath.Join(t.TempDir(), "start.mkv"), want[:100]
				harness.Run(t, "ffmpeg", "-i", whole, "-an", "-frames:v", "100", "-qp", "0", "-preset", "ultrafast", clip)
			}
			got := annotate(t, harness.Serve(t, harness.Add(t, harness.Data(t, "yolo11n/"+c.weights))), clip, "")
			if len(got) != len(want) {
				t.Fatalf("got %d frames, want %d", len(got), len(want))
			}
			share := agreement(got, want)
			if t.Logf("agreement %.4f", share); !(share >= c.want) {
				t.Errorf("agreement is below %v", c.want)
			}
		})
	}
}

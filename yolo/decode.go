package yolo

import (
	"cmp"
	"fmt"
	"slices"
)

// A Box is one detection.
type Box struct {
	XYXY  [4]float32 // left, top, right, bottom
	Score float32
	Class int
}

// BoxFields is the number of values in a row of boxes: XYXY, score and class.
const BoxFields = 6

// Thresholds choose which candidates become detections.
type Thresholds struct {
	Conf float32 // a box must score more than this
	IoU  float32 // a box that overlaps a better one of its class by more than this is dropped
}

// Defaults are Ultralytics' thresholds.
var Defaults = Thresholds{Conf: 0.25, IoU: 0.7}

// Ultralytics' limits.
const (
	maxCandidates = 30000
	maxDetections = 300
)

// Decode turns one image's output, of shape [1, 4+classes, anchors], into
// detections in the input's pixels, best first.
func Decode(output []float32, shape []int64, t Thresholds) ([]Box, error) {
	if len(shape) != 3 || shape[0] != 1 || shape[1] < 5 || shape[1]*shape[2] != int64(len(output)) {
		return nil, fmt.Errorf("an output of shape %v is not a YOLO detector's, which is [1, 4+classes, anchors]", shape)
	}
	return suppress(candidates(output, int(shape[2]), t.Conf), t.IoU), nil
}

// candidates returns each anchor whose best class scores above conf.
// It reads the scores class by class, the order in which they lie in memory.
func candidates(output []float32, anchors int, conf float32) (boxes []Box) {
	found := map[int]int{} // anchor to index in boxes
	for class, rest := 0, output[4*anchors:]; len(rest) > 0; class, rest = class+1, rest[anchors:] {
		for a, score := range rest[:anchors] {
			if !(score > conf) {
				continue
			}
			if i, ok := found[a]; !ok {
				found[a] = len(boxes)
				x, y, w, h := output[a], output[anchors+a], output[2*anchors+a], output[3*anchors+a]
				boxes = append(boxes, Box{[4]float32{x - w/2, y - h/2, x + w/2, y + h/2}, score, class})
			} else if score > boxes[i].Score {
				boxes[i].Score, boxes[i].Class = score, class
			}
		}
	}
	return boxes
}

func suppress(boxes []Box, limit float32) []Box {
	slices.SortStableFunc(boxes, func(a, b Box) int { return cmp.Compare(b.Score, a.Score) })
	kept := boxes[:0]
	for _, box := range boxes[:min(len(boxes), maxCandidates)] {
		if !slices.ContainsFunc(kept, func(better Box) bool { return better.Class == box.Class && IoU(better, box) > limit }) {
			if kept = append(kept, box); len(kept) == maxDetections {
				break
			}
		}
	}
	return kept
}

// IoU returns the area that two boxes share, over the area that they cover.
func IoU(a, b Box) float32 {
	area := func(r [4]float32) float32 { return max(r[2]-r[0], 0) * max(r[3]-r[1], 0) }
	p, q := a.XYXY, b.XYXY
	shared := area([4]float32{max(p[0], q[0]), max(p[1], q[1]), min(p[2], q[2]), min(p[3], q[3])})
	if shared == 0 {
		return 0
	}
	return shared / (area(p) + area(q) - shared)
}

// Rows flattens boxes into rows of BoxFields values.
func Rows(boxes []Box) []float32 {
	rows := make([]float32, 0, BoxFields*len(boxes))
	for _, b := range boxes {
		rows = append(append(rows, b.XYXY[:]...), b.Score, float32(b.Class))
	}
	return rows
}

// FromRows is the inverse of Rows.
func FromRows(rows []float32) []Box {
	boxes := make([]Box, len(rows)/BoxFields)
	for i := range boxes {
		row := rows[BoxFields*i:]
		boxes[i] = Box{[4]float32(row), row[4], int(row[5])}
	}
	return boxes
}

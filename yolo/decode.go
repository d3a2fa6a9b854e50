package yolo

import (
	"cmp"
	"fmt"
	"image"
	"math"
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

// Decode turns one image's output into detections in the input's pixels, best first.
// The output's shape, beside the input's size, tells its layout.
func Decode(output []float32, shape []int64, input image.Point, t Thresholds) (boxes []Box, err error) {
	layout, rows, columns := layoutOf(shape, input)
	switch {
	case layout == unknown || rows*columns != len(output):
		return nil, fmt.Errorf("an output of shape %v is not a YOLO detector's, which is [1,4+classes,anchors], [1,3*anchors,5+classes] or [1,boxes,6]", shape)
	case layout == endToEnd:
		boxes, t.IoU = slices.DeleteFunc(FromRows(output), func(b Box) bool { return !(b.Score > t.Conf) }), 1
	case layout == objectness:
		boxes = weighedCandidates(output, columns, t.Conf)
	default:
		boxes = candidates(output, columns, t.Conf)
	}
	const certain = 1.05 // quantised models overshoot a little
	if i := slices.IndexFunc(boxes, func(b Box) bool { return b.Score > certain }); i >= 0 {
		return nil, fmt.Errorf("an output of shape %v is not a YOLO detector's: it has %g where a score from 0 to 1 belongs", shape, boxes[i].Score)
	}
	return suppress(slices.DeleteFunc(boxes, func(b Box) bool { return !b.finite() }), t.IoU), nil
}

func (b Box) finite() bool {
	return math.Abs(float64(b.XYXY[0]+b.XYXY[1]+b.XYXY[2]+b.XYXY[3])) <= math.MaxFloat32
}

func centred(x, y, w, h float32) [4]float32 { return [4]float32{x - w/2, y - h/2, x + w/2, y + h/2} }

// weighedCandidates returns each row whose objectness times its best class's score is above conf.
func weighedCandidates(output []float32, fields int, conf float32) (boxes []Box) {
	for row := range slices.Chunk(output, fields) {
		if !(row[4] > conf) {
			continue
		}
		if best := slices.Max(row[5:]); row[4]*best > conf {
			boxes = append(boxes, Box{centred(row[0], row[1], row[2], row[3]), row[4] * best, slices.Index(row[5:], best)})
		}
	}
	return boxes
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
				boxes = append(boxes, Box{centred(output[a], output[anchors+a], output[2*anchors+a], output[3*anchors+a]), score, class})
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

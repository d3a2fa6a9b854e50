package yolo

import (
	"image"
	"slices"
)

// A layout is how a detector arranges its output.
type layout int

const (
	unknown    layout = iota
	anchorFree        // YOLOv8 and 11: [4+classes, anchors]
	objectness        // YOLOv5: [3*anchors, 5+classes]
	endToEnd          // YOLOv10 and 26: [boxes, 6]
)

// layoutOf goes by the input's anchor count where it can, since a model may have
// more classes than anchors, and YOLOv5 with one class also has six columns.
func layoutOf(shape []int64, input image.Point) (l layout, rows, columns int) {
	batch := len(shape) - 2
	if batch < 0 || slices.ContainsFunc(shape[:batch], func(n int64) bool { return n != 1 }) {
		return unknown, 0, 0
	}
	rows, columns = int(shape[batch]), int(shape[batch+1])
	switch {
	case columns > 5 && rows%3 == 0 && isAnchorCount(rows/3, input):
		l = objectness
	case rows > 4 && isAnchorCount(columns, input):
		l = anchorFree
	case columns == BoxFields:
		l = endToEnd
	case isAnchorCount(rows, input): // YOLOX and transposed exports, which look alike and decode differently
	case rows > 4 && rows < columns:
		l = anchorFree
	case columns > 5 && rows > columns:
		l = objectness
	}
	return l, rows, columns
}

// isAnchorCount reports whether n is the number of cells in the input's grids at strides from 4 or 8 to 32 or 64.
func isAnchorCount(n int, input image.Point) bool {
	cells := func(stride int) int { return ((input.X + stride - 1) / stride) * ((input.Y + stride - 1) / stride) }
	return slices.Contains([]int{0, cells(4), cells(64), cells(4) + cells(64)}, n-cells(8)-cells(16)-cells(32))
}

package video

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"path/filepath"
	"sync"
	"time"

	"gocv.io/x/gocv"
)

// errUnreadable marks a fault of one photo, which does not stop the others.
var errUnreadable = errors.New("cannot read")

// A photo is an upright BGR image.
type photo struct {
	mat    gocv.Mat
	pixels []byte
}

func readPhoto(path string) (*photo, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", errUnreadable, path, errors.Unwrap(err))
	}
	if mat, err := gocv.IMDecode(data, gocv.IMReadColor); err == nil { // this also applies the EXIF orientation
		if !mat.Empty() {
			pixels, err := mat.DataPtrUint8()
			return &photo{mat, pixels}, err
		}
		mat.Close()
	}
	return nil, fmt.Errorf("%w %s: it is not a whole JPEG, PNG, WebP, BMP or TIFF image", errUnreadable, path)
}

func (p *photo) write(path string) error {
	file, err := stage(path)
	if err != nil {
		return err
	}
	defer file.discard()
	data, err := gocv.IMEncode(gocv.FileExt(filepath.Ext(path)), p.mat)
	if err != nil {
		return err
	}
	defer data.Close()
	if data.Len() == 0 {
		return fmt.Errorf("write %s: the photo does not fit that format", path)
	}
	if err := os.WriteFile(file.temporary, data.GetBytes(), 0o666); err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	return file.commit()
}

func (p *photo) size() image.Point { return image.Pt(p.mat.Cols(), p.mat.Rows()) }

func (p *photo) bounds() (image.Point, float64) { return p.size(), 1 }

func (p *photo) scale(s *scaler, rgb *gocv.Mat, size image.Point) error {
	return errors.Join(gocv.Resize(p.mat, &s.small, size, 0, 0, gocv.InterpolationLinear), gocv.CvtColor(s.small, rgb, gocv.ColorBGRToRGB))
}

func (p *photo) fill(r image.Rectangle, c colour) {
	size := p.size()
	r = r.Intersect(image.Rectangle{Max: size})
	for y := r.Min.Y; y < r.Max.Y; y++ {
		for row := p.pixels[3*(y*size.X+r.Min.X):][:3*r.Dx()]; len(row) > 0; row = row[3:] {
			row[0], row[1], row[2] = byte(255*c[2]), byte(255*c[1]), byte(255*c[0])
		}
	}
}

func (p *photo) stamp(mask *image.Alpha, corner image.Point, white bool) {
	ink := 0
	if white {
		ink = 255
	}
	blend(p.pixels, p.size(), 3, mask, corner, ink)
}

// Photos annotates photos, and records them in order. It returns those that it could not read.
// If ctx ends first, the photos so far are saved.
func (r Run) Photos(ctx context.Context, jobs []Job) (summary Summary, unread []error, err error) {
	painter, err := newPainter(r.Metadata)
	if err != nil {
		return summary, nil, err
	}
	type result struct {
		Record
		stages Stages
		err    error
	}
	var group sync.WaitGroup
	start, ordered := time.Now(), make(chan chan result, 4*r.InFlight)
	work, stop := context.WithCancel(ctx)
	defer stop()
	r.Progress(0, len(jobs))
	group.Go(func() {
		defer close(ordered)
		for _, job := range jobs {
			s, done := r.acquire(work), make(chan result, 1)
			if s == nil {
				return
			}
			group.Go(func() {
				var out result
				out.Record, out.err = r.photo(work, s, job, painter, &out.stages)
				r.slots <- s
				done <- out
			})
			ordered <- done
		}
	})
	for done := range ordered {
		switch out := <-done; {
		case errors.Is(out.err, errUnreadable):
			unread = append(unread, out.err)
		case out.err == nil:
			summary.add(out.Record, out.stages)
			err = cmp.Or(err, r.Results.write(out.Record))
		case ctx.Err() == nil:
			err = cmp.Or(err, out.err)
		}
		if r.Progress(1, 0); err != nil {
			stop()
		}
	}
	group.Wait()
	summary.Elapsed = time.Since(start)
	return summary, unread, err
}

func (r Run) photo(ctx context.Context, s *slot, job Job, painter *painter, stages *Stages) (Record, error) {
	clock := stopwatch(time.Now())
	p, err := readPhoto(job.Input)
	if err != nil {
		return Record{}, err
	}
	defer p.mat.Close()
	if stages.Decode = clock.lap(); job.Output == "" {
		painter = nil
	}
	boxes, err := r.annotate(ctx, s, p, painter, stages)
	if clock.lap(); err == nil && job.Output != "" {
		err = p.write(job.Output)
		stages.Encode = clock.lap()
	}
	return newRecord(job.Source, 0, 0, boxes, r.Metadata), err
}

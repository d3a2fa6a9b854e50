package shapes

import (
	"context"
	"fmt"
	"image"
	"io"
	"os/exec"
)

// WriteClip has ffmpeg encode a scene's first frames, 30 a second, with the given output options.
func WriteClip(ctx context.Context, path string, size image.Point, frames int, options ...string) error {
	args := []string{"-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", fmt.Sprintf("%dx%d", size.X, size.Y), "-r", "30", "-i", "pipe:0", "-pix_fmt", "yuv420p"}
	cmd := exec.CommandContext(ctx, "ffmpeg", append(append(args, options...), "-y", "file:"+path)...)
	in, out := io.Pipe()
	defer in.Close()
	cmd.Stdin = in
	go func() {
		defer out.Close()
		for n := range frames {
			if _, err := out.Write(Render(size, n)); err != nil {
				return
			}
		}
	}()
	if text, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("ffmpeg: %w: %s", err, text)
	}
	return nil
}

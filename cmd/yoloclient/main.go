// Command yoloclient detects objects in video with a YOLO model on an inference server.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/clients/video"
	"github.com/neso/neso/yolo"
)

const maxInFlight = 256

func main() {
	var (
		url, model string
		thresholds yolo.Thresholds
		job        = video.Job{Output: "out.mp4", InFlight: 8}
	)
	root := &cobra.Command{Use: "yoloclient", Short: "Detect objects with a YOLO model on Neso or Triton", SilenceUsage: true, SilenceErrors: true}
	flags := root.PersistentFlags()
	flags.StringVarP(&url, "url", "u", "localhost:8001", "the server's `host:port`")
	flags.StringVarP(&model, "model", "m", "yolov11", "the model's `name`")
	flags.Float32Var(&thresholds.Conf, "conf", yolo.Defaults.Conf, "keep boxes that score above this")
	flags.Float32Var(&thresholds.IoU, "iou", yolo.Defaults.IoU, "drop a box that overlaps a better one by more than this")
	flags.StringVar(&job.JSON, "json", "", "write the boxes to this `file`, a line a frame")
	root.AddCommand(&cobra.Command{
		Use:   "parallel INPUT [OUTPUT [IN_FLIGHT]]",
		Short: `Annotate a video with several frames in flight; OUTPUT "" writes no video`,
		Args:  cobra.RangeArgs(1, 3),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if job.Input = args[0]; len(args) > 1 {
				job.Output = args[1]
			}
			if len(args) > 2 {
				if job.InFlight, err = strconv.Atoi(args[2]); err != nil || job.InFlight < 1 || job.InFlight > maxInFlight {
					return fmt.Errorf("IN_FLIGHT must be from 1 to %d, got %q", maxInFlight, args[2])
				}
			}
			return annotate(cmd.Context(), url, model, thresholds, job)
		},
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "yoloclient:", err)
		os.Exit(1)
	}
}

func annotate(ctx context.Context, url, model string, thresholds yolo.Thresholds, job video.Job) error {
	client, err := kserve.Dial(url)
	if err != nil {
		return err
	}
	defer client.Close()
	detector, err := video.NewDetector(ctx, client, model, thresholds)
	if err != nil {
		return fmt.Errorf("%s: %w", url, err)
	}
	bar := progressbar.NewOptions(-1, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("frames"),
		progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionClearOnFinish())
	job.Progress = func(done, total int) {
		if done == 1 && total > 0 {
			bar.ChangeMax(total)
		}
		_ = bar.Set(done) // it fails only past the container's own count
	}
	summary, err := video.Run(ctx, detector, job)
	if _ = bar.Finish(); err != nil {
		return err
	}
	if fmt.Print(summary); summary.Interrupted {
		return errors.New("interrupted; the frames so far are saved")
	}
	return nil
}

// Command yoloclient detects objects in video and photos with a YOLO model on an inference server.
package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/neso/neso/clients/video"
	"github.com/neso/neso/internal/interrupt"
	"github.com/neso/neso/yolo"
)

// settings holds the flags.
type settings struct {
	video.Options
	url, protocol, keyFile string
	tls                    bool
	ca, cert, key          string
	json, csv              string
	frames                 int
	show, force            bool
}

func main() {
	s := &settings{Options: video.Options{InFlight: 8, Notify: func(text string) { fmt.Fprintln(os.Stderr, "yoloclient:", text) }}}
	root := &cobra.Command{
		Use: "yoloclient", Short: "Detect objects with a YOLO model on Neso or Triton", SilenceUsage: true, SilenceErrors: true,
		Long: `Detect objects with a YOLO model on Neso or Triton.

A video INPUT is a file, a camera's number or device, or an RTSP or HTTP address.
OUTPUT "" writes no pictures. IN_FLIGHT is how many are inferred at once (default 8).`,
	}
	flags := root.PersistentFlags()
	flags.StringVarP(&s.url, "url", "u", "", "the server's `host:port` or URL (default localhost:8001, or :8000 for HTTP)")
	flags.StringVarP(&s.protocol, "protocol", "i", "grpc", "grpc or http")
	flags.StringVarP(&s.Model, "model", "m", "yolov11", "the model's `name`")
	flags.Float32Var(&s.Conf, "conf", yolo.Defaults.Conf, "keep boxes that score above this")
	flags.Float32Var(&s.IoU, "iou", yolo.Defaults.IoU, "drop a box that overlaps a better one by more than this")
	flags.StringSliceVar(&s.Classes, "classes", nil, "keep only these `labels` or class numbers")
	flags.StringVar(&s.Labels, "labels", "", "a text `file` or data.yaml that names the classes (default: the server's names)")
	flags.IntVar(&s.Size, "size", 0, "the input's longer side, if the model's size is free (default: its own, or 640)")
	flags.StringVar(&s.json, "json", "", "write the boxes to this `file`, a line a frame")
	flags.StringVar(&s.csv, "csv", "", "write the boxes to this `file`, a row a box")
	flags.IntVar(&s.frames, "frames", 0, "stop a video after this many frames")
	flags.BoolVar(&s.show, "show", false, "play the annotated video in a window")
	flags.BoolVar(&s.force, "force", false, "let one annotated photo replace a file that exists")
	flags.DurationVar(&s.Wait, "wait", time.Minute, "how long the server or a live source may be away")
	flags.BoolVar(&s.SharedMemory, "shared-memory", false, "pass pictures in system shared memory")
	flags.BoolVar(&s.tls, "tls", false, "connect with TLS")
	flags.StringVar(&s.ca, "tls-ca", "", "connect with TLS, and trust the certificates in this `file`")
	flags.StringVar(&s.cert, "tls-cert", "", "this client's certificate `file`")
	flags.StringVar(&s.key, "tls-key", "", "this client's key `file`")
	flags.StringVar(&s.keyFile, "api-key-file", "", "send the API key in this `file`")
	mode := func(use, short string, args cobra.PositionalArgs, run func(context.Context, []string) error, aliases ...string) {
		root.AddCommand(&cobra.Command{Use: use, Short: short, Args: args, Aliases: aliases, RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) }})
	}
	mode("dummy [WIDTHxHEIGHT [OUTPUT [IN_FLIGHT]]]", "Test a server with synthetic frames", cobra.MaximumNArgs(3), s.dummy)
	mode("image INPUT... [OUTPUT [IN_FLIGHT]]", "Annotate photos: files, folders or globs", cobra.MinimumNArgs(1), s.image)
	mode("video INPUT [OUTPUT]", "Annotate a video, one frame at a time", cobra.RangeArgs(1, 2), s.serial)
	mode("parallel INPUT [OUTPUT [IN_FLIGHT]]", "Annotate a video with several frames in flight", cobra.RangeArgs(1, 3), s.parallel, "video_parallel")
	mode("multi INPUT... [FOLDER [IN_FLIGHT]]", "Annotate many videos at once", cobra.MinimumNArgs(1), s.multi)

	if err := root.ExecuteContext(interrupt.Context()); err != nil {
		s.Notify(err.Error())
		os.Exit(1)
	}
}

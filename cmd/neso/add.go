package main

import (
	"github.com/spf13/cobra"

	"github.com/neso/neso/gateway/add"
)

func init() { root.AddCommand(addCommand()) }

func addCommand() *cobra.Command {
	var o add.Options
	cmd := &cobra.Command{
		Use:   "add yolo11n|shapes|FILE|FOLDER|--wrap NAME --model-repository DIR",
		Short: "Put a model into a repository, with a complete config",
		Long: `Put a model into a repository, with a complete config.

The model is yolo11n (downloaded), shapes (a tiny built-in detector), an ONNX
file, an OpenVINO folder or .xml file, or an Ultralytics .pt file. A YOLO
detector also gets its labels, the fast ensemble NAME_detect, and NAME_image,
which takes a JPEG or PNG. --wrap gives those to a YOLO that is already there.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Out = cmd.ErrOrStderr(); len(args) > 0 {
				o.Source = args[0]
			}
			return add.Run(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Repository, "model-repository", "", "the repository's `folder`, which is made if need be")
	flags.StringVar(&o.Name, "name", "", "the model's `name` (default: yolov11 for a YOLO detector, else the file's)")
	flags.StringVar(&o.Backend, "backend", "", "onnxruntime or openvino (default: openvino for a YOLO detector or an OpenVINO model)")
	flags.StringVar(&o.Precision, "precision", "bf16_if_native", "what OpenVINO computes a YOLO detector in: f32, bf16 or bf16_if_native")
	flags.StringVar(&o.Wrap, "wrap", "", "give the fast path to the YOLO of this `name`, leaving its folder as it is")
	flags.StringVar(&o.Labels, "labels", "", "a text `file` or data.yaml that names a detector's classes")
	flags.BoolVar(&o.Force, "force", false, "replace models of the same names")
	cobra.CheckErr(cmd.MarkFlagRequired("model-repository"))
	return cmd
}

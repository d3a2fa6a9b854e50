package main

import (
	"github.com/spf13/cobra"

	"github.com/neso/neso/gateway/add"
)

func init() { root.AddCommand(addCommand()) }

func addCommand() *cobra.Command {
	var o add.Options
	cmd := &cobra.Command{
		Use:   "add yolo11n|shapes|FILE|FOLDER --model-repository DIR",
		Short: "Put a model into a repository, with a complete config",
		Long: `Put a model into a repository, with a complete config.

The model is yolo11n (downloaded), shapes (a tiny built-in detector), an ONNX
file, an OpenVINO folder or .xml file, or an Ultralytics .pt file. A YOLO
detector also gets its labels and the fast ensemble NAME_detect.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Source, o.Out = args[0], cmd.ErrOrStderr()
			return add.Run(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Repository, "model-repository", "", "the repository's `folder`, which is made if need be")
	flags.StringVar(&o.Name, "name", "", "the model's `name` (default: yolov11 for a YOLO detector, else the file's)")
	flags.StringVar(&o.Backend, "backend", "", "onnxruntime or openvino (default: openvino for a YOLO detector or an OpenVINO model)")
	flags.StringVar(&o.Precision, "precision", "bf16_if_native", "what OpenVINO computes a YOLO detector in: f32, bf16 or bf16_if_native")
	flags.BoolVar(&o.Force, "force", false, "replace models of the same names")
	cobra.CheckErr(cmd.MarkFlagRequired("model-repository"))
	return cmd
}

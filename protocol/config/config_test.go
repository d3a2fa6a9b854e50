package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/pb"
)

const clean = `# A classifier.
name: "m"
max_batch_size: 8
input [
  {
    name: "x"
    data_type: TYPE_FP32
    dims: [ -1, 3 ]
  }
]
output { name: "y" data_type: TYPE_FP32 dims: [ 2 ] }
dynamic_batching { }
parameters { key: "k" value { string_value: "a # b" } }
`

func mustParse(t *testing.T, text string) *File {
	t.Helper()
	f, err := parse("c", text)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func wantError(t *testing.T, about string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
		t.Errorf("%s\ngot %v, want %q", about, err, want)
	}
}

func TestConfigsAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          utf16,
		"Latin-1 comment": "# caf\xe9\n" + clean,
		"last comment":    clean + "# no line end",
		"punctuation": `name: 'm'; max_batch_size: 8, input: [{name: "x", data_type: TYPE_FP32, dims: -1 dims: 3,}],
			output: <name: "" "y" data_type: 11 dims: 2> dynamic_batching: {} parameters: [{key: "k", value: {string_value: "a # b"}}]`,
	} {
		path := filepath.Join(t.TempDir(), FileName)
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path); err != nil || !proto.Equal(got, mustParse(t, clean).Config) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestSyntaxMistakesHaveALine(t *testing.T) {
	for text, want := range map[string]string{
		"\nmax_batch: 1 naem: 'a'":                      "c:2: unknown field naem; did you mean 'name'?",
		"colour { a: [1,\n2] }\ninput { dimz: 1 }":      "c:3: unknown field dimz; did you mean 'dims'?",
		"instance_group { kind: \"KIND_CPU\" }":         `c:1: unknown kind "KIND_CPU"; did you mean 'KIND_CPU'?`,
		"input { data_type: float }":                    "expected one of TYPE_INVALID, TYPE_BOOL",
		"input {\nname: 'a'\n":                          "c:3: the file ends too soon",
		"name: 'a'\n\nname: 'b'":                        `c:3: non-repeated field "name" is repeated`,
		"dynamic_batching {}\nsequence_batching {}":     "c:2: ",
		strings.Repeat("x{", 2000):                      "c:1: unknown field x",
		"name: “m”":                                     "c:1: ",
		"max_batch_size: 99999999999":                   "c:1: invalid value",
		"version_policy { latest { num_versions: -1 }}": "c:1: invalid value",
	} {
		_, err := parse("c", text)
		wantError(t, text[:min(len(text), 80)], err, want)
	}
}

func TestProblemsGetTheLineOfTheNearestField(t *testing.T) {
	f := mustParse(t, clean)
	for field, want := range map[string]string{"input[0].dims": "c:8: ", "input[0].reshape": "c:5: ", "input": "c:4: ", "output[0].name": "c:11: ", "backend": "c: "} {
		wantError(t, field, f.Locate(Problemf(field, "wrong")), want+field)
	}
}

const tensors = `max_batch_size: 4 input { name: "x" data_type: TYPE_FP32 dims: 2 } output { name: "y" data_type: TYPE_FP32 dims: 2 } `

func step(in, out string) string {
	return `step { model_name: "a" input_map { key: "i" value: "` + in + `" } output_map { key: "o" value: "` + out + `" } } `
}

var verdicts = [][2]string{
	{``, ""},
	{`input { name: "x" data_type: TYPE_FP32 dims: 1 }`, "input[1].name: 'x' is listed twice"},
	{`input { name: "z" dims: 1 }`, "needs a data_type"},
	{`input { name: "z" data_type: TYPE_FP32 dims: 0 }`, "input[1].dims"},
	{`input { name: "z" data_type: TYPE_FP32 dims: 1 reshape {} }`, ""},
	{`input { name: "z" data_type: TYPE_FP32 dims: [2, -1] reshape { shape: [-1, 2] } }`, "input[1].reshape"},
	{`input { name: "z" data_type: TYPE_FP32 dims: 1 format: FORMAT_NCHW }`, "needs 3 dims"},
	{`input { name: "z" data_type: TYPE_INT32 dims: 1 is_shape_tensor: true }`, "input[1].is_shape_tensor: is not supported"},
	{`default_model_filename: "../../m/1/model.onnx"`, "outside the model's folder"},
	{`output { name: "z" data_type: TYPE_FP32 dims: 1 label_filename: "/labels" }`, "outside the model's folder"},
	{`model_warmup { inputs { key: "x" value { data_type: TYPE_FP32 input_data_file: "../../x" } } }`, "outside the model's folder"},
	{`model_warmup { batch_size: 5 }`, "at most 4"},
	{`model_warmup { inputs { key: "x" value { data_type: TYPE_FP32 dims: -1 zero_data: true } } }`, "a size for every dimension"},
	{`instance_group { kind: KIND_CPU gpus: 0 }`, "takes no gpus"},
	{`instance_group { passive: true }`, "passive: is not supported"},
	{`model_repository_agents { agents { name: "checksum" } }`, "model_repository_agents: is not supported"},
	{`model_operations { op_library_filename: "ops.so" }`, "model_operations: is not supported"},
	{`backend: "tensorflow"`, "tf2onnx"},
	{`dynamic_batching { preferred_batch_size: 5 }`, "between 1 and max_batch_size"},
	{`dynamic_batching { priority_levels: 2 }`, "default_priority_level"},
	{`dynamic_batching { preserve_ordering: true default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 1 } }`, "preserve_ordering"},
	{`sequence_batching {} response_cache { enable: true }`, "cannot be cached"},
	{`sequence_batching { iterative_sequence: true }`, "iterative_sequence: is not supported"},
	{`sequence_batching { control_input { name: "s" control { int32_false_true: [0, 1] } } }`, ""},
	{`sequence_batching { control_input { name: "s" control { int32_false_true: 1 } } }`, "one pair of values"},
	{`sequence_batching { control_input { name: "s" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_FP32 } } }`, "takes only a data_type"},
	{`sequence_batching { state { input_name: "i" output_name: "o" data_type: TYPE_FP32 dims: -1 initial_state { data_type: TYPE_FP32 dims: 2 zero_data: true } } }`, ""},
	{`sequence_batching { state { input_name: "i" output_name: "o" data_type: TYPE_FP32 initial_state { data_type: TYPE_FP32 data_file: "/x" } } }`, "outside the model's folder"},
	{`batch_input { target_name: "n" data_type: TYPE_INT32 source_input: "X" }`, "did you mean 'x'?"},
	{`batch_output { target_name: "z" source_input: "x" }`, "'z' is not an output"},
	{`platform: "ensemble"`, "at least one step"},
	{`platform: "ensemble" ensemble_scheduling {` + step("t", "y") + step("x", "t") + `}`, ""},
	{`platform: "ensemble" ensemble_scheduling {` + step("x", "y") + step("t", "u") + step("u", "t") + `}`, "never arrives"},
	{`platform: "ensemble" ensemble_scheduling {` + step("x", "y") + step("x", "y") + `}`, "already has a source"},
}

func TestValidate(t *testing.T) {
	for _, row := range verdicts {
		wantError(t, row[0], Validate(mustParse(t, tensors+row[0]).Config), row[1])
	}
}

func TestResolveBackend(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "model.xml"), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		``:                                 "openvino model.xml",
		`platform: "onnxruntime_onnx"`:     "onnxruntime model.onnx",
		`default_model_filename: "a.onnx"`: "onnxruntime a.onnx",
		`backend: "python" platform: "my"`: "python model.py",
		`platform: "onnxruntime_onx"`:      "did you mean 'onnxruntime_onnx'?",
		`backend: "openvino" platform: "pytorch_libtorch"`: "belongs to backend 'pytorch'",
	} {
		c := mustParse(t, text).Config
		if err := ResolveBackend(c, dir); err != nil {
			wantError(t, text, err, want)
		} else if got := c.Backend + " " + c.DefaultModelFilename; got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestASentConfigNamesNothingOutsideItsFolder(t *testing.T) {
	param := func(key, value string) string {
		return `parameters { key: "` + key + `" value { string_value: "` + value + `" } }`
	}
	stored := mustParse(t, param("EXECUTION_ENV_PATH", "/opt/env")).Config
	for text, want := range map[string]string{
		param("EXECUTION_ENV_PATH", "/opt/env"):                            "",
		param("EXECUTION_ENV_PATH", "$$TRITON_MODEL_DIRECTORY/env.tar.gz"): "",
		param("profile", "see https://example.com"):                        "",
		param("CACHE_DIR", "$$TRITON_MODEL_DIRECTORY/cache"):               "outside",
		param("tokenizer", "org/name"):                                     "",
		param("EXECUTION_ENV_PATH", "$$TRITON_MODEL_DIRECTORY/../env"):     "outside",
		param("EXECUTION_ENV_PATH", "env"):                                 "outside",
		param("CACHE_DIR", "cache"):                                        "outside",
		param("vocabulary", " /opt/words"):                                 "outside",
		`backend: "remote"`:                                                "remote",
		`optimization { execution_accelerators { gpu_execution_accelerator { parameters { key: "trt_engine_cache_path" value: "/x" } } } }`: "outside",
	} {
		wantError(t, text, Confine(mustParse(t, text).Config, stored), want)
	}
}

// The outline must accept exactly what prototext does, and what parses must survive Format.
func FuzzParse(f *testing.F) {
	f.Add(clean)
	for _, row := range verdicts {
		f.Add(tensors + row[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		want := &pb.ModelConfig{}
		wantErr := prototext.Unmarshal([]byte(lineEnds.Replace(text)), want)
		got, err := parse("c", text)
		if (err == nil) != (wantErr == nil) {
			t.Fatalf("got %v, but prototext gives %v", err, wantErr)
		}
		if err != nil {
			return
		}
		if again := mustParse(t, Format(got.Config)); !proto.Equal(got.Config, want) || !proto.Equal(again.Config, want) {
			t.Fatalf("got %v, then %v; want %v", got.Config, again.Config, want)
		}
		SetDefaults(got.Config)
		for _, p := range Problems(got.Locate(Validate(got.Config))) {
			if p.Field == "" {
				t.Errorf("%v names no field", p)
			}
		}
	})
}

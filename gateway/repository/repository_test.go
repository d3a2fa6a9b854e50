package repository

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/ensemble"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/tests/harness"
)

const (
	tensors = `input { name: "IN" data_type: TYPE_UINT8 dims: -1 } output { name: "OUT" data_type: TYPE_UINT8 dims: -1 }`
	plain   = `backend: "text" ` + tensors
)

// chain is an ensemble of the models, one after another.
func chain(models ...string) string {
	text, from := tensors+` ensemble_scheduling {`, "IN"
	for i, name := range models {
		to := fmt.Sprint("t", i)
		if i == len(models)-1 {
			to = "OUT"
		}
		text += fmt.Sprintf(`step { model_name: %q model_version: -1 input_map { key: "IN" value: %q } output_map { key: "OUT" value: %q } }`, name, from, to)
		from = to
	}
	return text + "}"
}

// stored returns the files of models that each answer with their own name.
func stored(names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		files[name+"/config.pbtxt"], files[name+"/1/text"] = plain, name
	}
	return files
}

// A rig is a repository whose models append their file, "text", to their input.
type rig struct {
	*Repository
	t           *testing.T
	root        string
	failed      error
	loads, open atomic.Int64
}

// The file "broken" fails to load, "slow…" takes a minute to, and the input "wait" takes a minute to run.
func (r *rig) loadText(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	r.loads.Add(1)
	text, err := os.ReadFile(filepath.Join(spec.VersionDir(), "text"))
	if err != nil || string(text) == "broken" {
		return nil, errors.Join(err, errors.New("the text is broken"))
	}
	if strings.HasPrefix(string(text), "slow") {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	var closed atomic.Bool
	run := backends.Func(func(call *backends.Call) ([]protocol.Tensor, error) {
		if string(call.Inputs[0].Data) == "wait" {
			time.Sleep(time.Minute)
		}
		if closed.Load() {
			return nil, errors.New("ran after it was closed")
		}
		return []protocol.Tensor{bytesTensor("OUT", string(call.Inputs[0].Data)+string(text))}, nil
	})
	r.open.Add(1)
	return &backends.Model{Instances: []*backends.Instance{{Executor: run}}, Close: func() { closed.Store(true); r.open.Add(-1) }}, nil
}

func bytesTensor(name, text string) protocol.Tensor {
	t := protocol.Tensor{Name: name, Type: protocol.Uint8, Shape: protocol.Shape{int64(len(text))}}
	t.Data = []byte(text)
	return t
}

func start(t *testing.T, o Options, files map[string]string) *rig {
	t.Helper()
	r := &rig{t: t, root: harness.Files(t, files)}
	observer, err := observe.New(observe.Options{})
	if err != nil {
		t.Fatal(err)
	}
	o.Roots, o.Services.Observer = append(o.Roots, r.root), observer
	o.Env.Log, o.Env.AutoComplete, o.PollInterval = slog.New(slog.DiscardHandler), true, time.Second
	o.Backends = map[string]backends.Loader{"text": r.loadText, config.Ensemble: ensemble.Load}
	r.Repository = New(o)
	r.evictor.memory = func() (int64, error) { return 100 * r.open.Load(), nil }
	t.Cleanup(func() {
		r.Close()
		observer.Close()
		if _, err := os.Stat(r.scratch); r.open.Load() != 0 || err == nil {
			t.Errorf("after Close, %d versions are open and the copies are in %q", r.open.Load(), r.scratch)
		}
	})
	if r.failed, err = r.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

// bubble runs a test on a fake clock.
func bubble(t *testing.T, o Options, files map[string]string, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, start(t, o, files)) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) write(file, text string) {
	r.t.Helper()
	path := filepath.Join(r.root, file)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o666)); err != nil {
		r.t.Fatal(err)
	}
}

// call returns a model's answer, or its error as text. The model may be NAME/VERSION.
func (r *rig) call(model, input string) string {
	name, number, _ := strings.Cut(model, "/")
	resp, err := protocol.InferOne(r.t.Context(), r, &protocol.Request{Model: name, Version: number, Inputs: []protocol.Tensor{bytesTensor("IN", input)}})
	if err != nil {
		return err.Error()
	}
	defer resp.Release()
	return string(resp.Outputs[0].Data)
}

func (r *rig) answers(model, want string) {
	r.t.Helper()
	if got := r.call(model, ">"); got != ">"+want {
		r.t.Errorf("%s answered %q, want %q", model, got, ">"+want)
	}
}

func (r *rig) serves(want ...string) {
	r.t.Helper()
	var got []string
	for _, m := range r.Models("") {
		got = append(got, m.Config.Name+"/"+m.Version)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("serving %q, want %q", got, want)
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

func TestVersionPoliciesAmongStrayFiles(t *testing.T) {
	for policy, want := range map[string][]string{
		"": {"m/10"},
		"version_policy { latest { num_versions: 2 } }":    {"m/2", "m/10"},
		"version_policy { all {} }":                        {"m/1", "m/2", "m/10"},
		"version_policy { specific { versions: [1, 7] } }": {"m/1"},
	} {
		files := map[string]string{"m/config.pbtxt": plain + policy}
		for _, name := range []string{"m/1/text", "m/2/text", "m/10/text", "m/011/text", "m/v12/text", "m/13", "README.md", "docs/a.md", ".git/1/x", "__MACOSX/1/x"} {
			files[name] = name
		}
		r := start(t, Options{}, files)
		r.must(r.failed)
		r.serves(want...)
		r.answers("m", want[len(want)-1]+"/text")
	}
}

func TestOneBadModelLeavesTheRestServing(t *testing.T) {
	files := stored("good", "bad", "twice")
	files["bad/1/text"], files["uses_bad/config.pbtxt"] = "broken", chain("bad")
	files["a/config.pbtxt"], files["b/config.pbtxt"] = chain("b"), chain("a")
	r := start(t, Options{Roots: []string{harness.Files(t, stored("twice", "other"))}}, files)
	r.serves("good/1", "other/1")
	wantError(t, r.failed, "failed to load 'bad'", "failed to load 'uses_bad'", "two repositories", "cycle")
	if r.Ready() || r.loads.Load() != 3 {
		t.Errorf("ready %v after %d loads; want false after 3", r.Ready(), r.loads.Load())
	}
	wantError(t, r.Load(t.Context(), "good", "", nil), "--model-control-mode=explicit")
}

func TestANamedConfigIsPreferred(t *testing.T) {
	files := stored("a", "b")
	files["a/2/text"], files["a/configs/old.pbtxt"] = "2", plain+" version_policy { specific { versions: 1 } }"
	start(t, Options{ConfigName: "old"}, files).serves("a/1", "b/1")
}

func TestPollServesVersion1Until2IsReady(t *testing.T) {
	bubble(t, Options{Mode: Poll}, stored("m"), func(t *testing.T, r *rig) {
		r.write("m/2/text", "slow")
		var answers []string
		for range 100 {
			answers = append(answers, r.call("m", ""))
			pass(time.Second)
		}
		if got := slices.Compact(answers); !slices.Equal(got, []string{"m", "slow"}) {
			t.Errorf("answers went %q", got)
		}
		r.serves("m/2")
	})
}

func TestPollFollowsTheFiles(t *testing.T) {
	files := stored("m")
	files["m/config.pbtxt"] += " version_policy { all {} }"
	bubble(t, Options{Mode: Poll}, files, func(t *testing.T, r *rig) {
		after := func(what string, loads int64) {
			t.Helper()
			if pass(5 * time.Second); r.loads.Swap(0) != loads {
				t.Errorf("%s: want %d loads", what, loads)
			}
		}
		after("start", 1)
		r.write("m/1/__pycache__/model.cpython-312.pyc", "x")
		r.write("m/.config.pbtxt.swp", "x")
		after("litter", 0)
		r.must(os.Symlink("..", filepath.Join(r.root, "m/1/loop")))
		after("a link that loops", 1)
		r.must(os.Remove(filepath.Join(r.root, "m/1/loop")))
		after("no link", 1)
		r.write("m/2/text", "two")
		after("a new version leaves the old one alone", 1)
		r.write("m/2/text", "broken")
		after("a broken file is tried once", 1)
		r.answers("m", "two")
		r.write("m/2/text", "mended")
		r.write("e/config.pbtxt", chain("m", "late"))
		after("mended", 1)
		r.write("late/config.pbtxt", plain)
		r.write("late/1/text", "!")
		after("a step that arrives after its ensemble", 1)
		r.answers("e", "mended!")

		r.must(os.Rename(r.root, r.root+".away"))
		after("an unreadable root", 0)
		r.answers("e", "mended!")
		r.must(os.Rename(r.root+".away", r.root))
		r.must(os.RemoveAll(filepath.Join(r.root, "m")))
		after("a removal", 0)
		if r.ModelReady("m", "") || r.ModelReady("e", "") || !r.ModelReady("late", "") {
			t.Errorf("after a removal: %v", r.Statuses())
		}
	})
}

func TestABrokenModelFailsTheSameWayTwice(t *testing.T) {
	r := start(t, Options{Mode: Explicit}, map[string]string{"m/config.pbtxt": plain, "m/1/text": "broken"})
	first, second := r.Load(t.Context(), "m", "", nil), r.Load(t.Context(), "m", "", nil)
	wantError(t, first, "failed to load 'm'", "the text is broken")
	if fmt.Sprint(first) != fmt.Sprint(second) || r.ModelReady("m", "") || r.Ready() {
		t.Errorf("got %v, then %v; ready %v", first, second, r.ModelReady("m", ""))
	}
	if s := r.Statuses()[0]; s.State != Unavailable || !strings.Contains(s.Reason, "broken") {
		t.Errorf("status %v", s)
	}
	if r.must(r.Unload(t.Context(), "m", false)); !r.Ready() {
		t.Error("unloading it did not make the server ready")
	}
}

func TestReloadsDropNoRequest(t *testing.T) {
	r := start(t, Options{Mode: Explicit, Preload: []string{"*"}}, stored("m"))
	var clients sync.WaitGroup
	var stop atomic.Bool
	for range 4 {
		clients.Go(func() {
			for !stop.Load() {
				if got := r.call("m", ">"); !strings.HasPrefix(got, ">m") {
					t.Errorf("got %q", got)
					return
				}
				time.Sleep(100 * time.Microsecond)
			}
		})
	}
	for i := range 12 {
		text := "m" + strings.Repeat("!", i)
		r.write("m/1/text", text)
		r.must(r.Load(t.Context(), "m", "", nil))
		r.write("m/1/text", "broken")
		wantError(t, r.Load(t.Context(), "m", "", nil), "broken")
		r.answers("m", text)
	}
	stop.Store(true)
	clients.Wait()
}

func TestUnloadLetsRequestsFinishAndTakesOnlyUnneededSteps(t *testing.T) {
	files := stored("own", "shared", "chosen")
	files["e/config.pbtxt"], files["f/config.pbtxt"] = chain("shared", "chosen", "own"), chain("shared")
	bubble(t, Options{Mode: Explicit, Preload: []string{"e", "f", "chosen"}}, files, func(t *testing.T, r *rig) {
		answer := make(chan string)
		go func() { answer <- r.call("e", "wait") }()
		synctest.Wait()
		r.must(r.Unload(t.Context(), "e", true))
		if !slices.Contains(r.Statuses(), Status{"e", "1", Unloading, ""}) {
			t.Errorf("statuses %v", r.Statuses())
		}
		if got := <-answer; got != "waitsharedchosenown" {
			t.Errorf("the request in flight got %q", got)
		}
		synctest.Wait()
		r.serves("chosen/1", "f/1", "shared/1")
		if !slices.Contains(r.Statuses(), Status{"own", "1", Unavailable, "unloaded"}) {
			t.Errorf("statuses %v", r.Statuses())
		}
	})
}

func TestASlowLoadHoldsUpNoOtherAndEndsWithTheServer(t *testing.T) {
	bubble(t, Options{Mode: Explicit}, stored("slow", "quick"), func(t *testing.T, r *rig) {
		began, slow := time.Now(), make(chan error)
		go func() { slow <- r.Load(t.Context(), "slow", "", nil) }()
		synctest.Wait()
		r.must(r.Load(t.Context(), "quick", "", nil))
		if index, _ := r.Index(t.Context()); !slices.Equal(index, []Status{{"quick", "1", Ready, ""}, {"slow", "", Loading, ""}}) {
			t.Errorf("index %v", index)
		}
		r.Close()
		if wantError(t, <-slow, "stopping"); time.Since(began) != 0 {
			t.Errorf("took %v", time.Since(began))
		}
	})
}

const plainJSON = `"backend":"text","input":[{"name":"IN","data_type":"TYPE_UINT8","dims":[-1]}],"output":[{"name":"OUT","data_type":"TYPE_UINT8","dims":[-1]}]`

func TestOverridesLastUntilTheNextLoad(t *testing.T) {
	files := stored("m")
	files["m/2/text"] = "two"
	r := start(t, Options{Mode: Explicit, AllowUploads: true}, files)
	r.must(r.Load(t.Context(), "m", `{`+plainJSON+`,"version_policy":{"all":{}}}`, nil))
	r.serves("m/1", "m/2")
	r.must(r.Load(t.Context(), "m", `{`+plainJSON+`}`, map[string][]byte{"3/text": []byte("sent")}))
	r.answers("m", "sent")
	copied := r.Models("m")[0].Dir
	r.must(r.Load(t.Context(), "m", "", nil))
	r.answers("m", "two")
	r.Close()
	if _, err := os.Stat(copied); err == nil {
		t.Errorf("%s is still there", copied)
	}
}

func TestALoadRequestStaysInsideItsFolder(t *testing.T) {
	r := start(t, Options{Mode: Explicit, AllowUploads: true}, stored("m"))
	for _, name := range []string{"", ".", "..", "../" + filepath.Base(r.root) + "/m", "m/1", "/m", "m\x00"} {
		wantError(t, r.Load(t.Context(), name, "", nil), "invalid model name")
	}
	for _, file := range []string{"../x", "1/../../x", filepath.Join(r.root, "x"), ""} {
		wantError(t, r.Load(t.Context(), "m", "{}", map[string][]byte{file: nil}), "outside the model's folder")
	}
	wantError(t, r.Load(t.Context(), "m", `{`+plainJSON+`,"default_model_filename":"../../x"}`, nil), "outside the model's folder")
	wantError(t, r.Load(t.Context(), "m", `{`+plainJSON+`,"parameters":{"EXECUTION_ENV_PATH":{"string_value":"/usr"}}}`, nil), "outside the model's folder")
	wantError(t, r.Load(t.Context(), "absent", "", nil), "failed to load 'absent'")
	if r.loads.Load() != 0 || len(r.slots) != 1 || !r.Ready() {
		t.Errorf("%d loads, and statuses %v", r.loads.Load(), r.Statuses())
	}
	closed := start(t, Options{Mode: Explicit}, stored("m"))
	wantError(t, closed.Load(t.Context(), "m", "{}", map[string][]byte{"1/text": nil}), "--allow-model-uploads")
}

func TestOnDemandLoadsOnceAndEvictsTheIdle(t *testing.T) {
	o := Options{Mode: OnDemand, IdleTimeout: 10 * time.Second, Preload: []string{"kept"}}
	bubble(t, o, stored("slow", "kept"), func(t *testing.T, r *rig) {
		if !r.ModelReady("slow", "") || r.ModelReady("absent", "") || !strings.HasPrefix(r.call("absent", ""), "Request for unknown model") {
			t.Error("wrong about which models are there")
		}
		r.serves("kept/1")
		var clients sync.WaitGroup
		for range 10 {
			clients.Go(func() { r.answers("slow", "slow") })
		}
		if clients.Wait(); r.loads.Load() != 2 {
			t.Errorf("%d loads, want 2", r.loads.Load())
		}
		if got := r.call("slow", "wait"); got != "waitslow" {
			t.Errorf("a request longer than the idle time got %q", got)
		}
		pass(9 * time.Second)
		r.serves("kept/1", "slow/1")
		pass(2 * time.Second)
		if r.serves("kept/1"); r.evictor.timer != nil {
			t.Error("a timer runs with nothing to evict")
		}
		r.answers("slow", "slow")
	})
}

func TestOnDemandEvictsTheLeastRecentlyUsedOverItsBudget(t *testing.T) {
	files := stored("a", "b", "c")
	files["e/config.pbtxt"] = chain("a", "b", "c")
	bubble(t, Options{Mode: OnDemand, MemoryBudget: 250}, files, func(t *testing.T, r *rig) {
		for _, name := range []string{"a", "b", "a", "c"} {
			r.answers(name, name)
			pass(time.Millisecond)
		}
		r.serves("a/1", "c/1")
		r.answers("e", "abc") // though its steps do not fit together
		if pass(time.Minute); r.open.Load() > 2 {
			t.Errorf("%d models stay", r.open.Load())
		}
	})
}

func TestOnDemandDoesNotRetryAFailureForEveryRequest(t *testing.T) {
	bubble(t, Options{Mode: OnDemand}, stored("broken"), func(t *testing.T, r *rig) {
		for range 15 {
			if got := r.call("broken", ""); !strings.Contains(got, "the text is broken") || r.ModelReady("broken", "") || !r.Ready() {
				t.Errorf("got %q", got)
			}
			pass(time.Second)
		}
		if r.loads.Load() != 2 {
			t.Errorf("%d loads, want 2", r.loads.Load())
		}
	})
}

package analyzer

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The layout here is perf_analyzer's, stray spaces included, because scripts parse it.

// sig formats as C++ streams do, to six significant digits.
func sig(v float64) string { return strconv.FormatFloat(v, 'g', 6, 64) }

func usec(d time.Duration) int64 { return d.Microseconds() }

func (t *test) say(format string, args ...any) { fmt.Fprintf(t.stdout, format+"\n", args...) }

func (t *test) sayIf(condition bool, format string, args ...any) {
	if condition {
		t.say(format, args...)
	}
}

func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func (t *test) printSettings() {
	t.say("*** Measurement Settings ***")
	t.sayIf(!t.openAI, "  Batch size: %d", t.inputs.Batch)
	t.say("  Service Kind: %s", strings.ToUpper(t.serviceKind()))
	t.sayIf(t.warmup > 0, "  Sending %d warmup request%s", t.warmup, pick(t.warmup > 1, "s", ""))
	if t.requests > 0 {
		t.say("  Sending %d benchmark request%s", t.requests, pick(t.requests > 1, "s", ""))
	} else {
		t.say("  Using %q mode for stabilization", pick(t.countWindows, "count_windows", "time_windows"))
		t.say("  Stabilizing using %s%s", pick(t.percentile > 0, fmt.Sprint("p", t.percentile), "average "), pick(t.async, "throughput", "latency and throughput"))
		t.sayIf(t.countWindows, "  Minimum number of samples in each window: %d", t.windowCount)
		t.sayIf(!t.countWindows, "  Measurement window: %d msec", t.windowMillis)
	}
	if levels := t.levels(); levels.ranged {
		t.say("  Latency limit: %d msec", t.limitMillis)
		t.sayIf(!t.paced() && (levels.end != 0 || !t.async), "  Concurrency limit: %d concurrent requests", t.highestConcurrency())
		t.sayIf(t.paced() && levels.end != 0, "  Request Rate limit: %s requests per seconds", sig(max(levels.start, levels.end)))
	}
	t.sayIf(t.given("request-rate-range"), "  Using %s distribution on request generation", pick(t.distribution == "poisson", "poisson", "uniform"))
	t.sayIf(t.binarySearch, "  Using Binary Search algorithm")
	t.say("  Using %s calls for inference", pick(t.async, "asynchronous", "synchronous"))
	t.sayIf(t.model.Decoupled, "  Detected decoupled model, using the last response for measuring latency")
	for _, input := range t.data.Request(0).Inputs {
		t.sayIf(t.verbose > 1, "  Input %q: %v %v, %d bytes", input.Name, input.Type, input.Shape, len(input.Data))
	}
	t.say("")
}

func (t *test) printHeading(level float64) {
	t.sayIf(!t.paced(), "Request concurrency: %d", int(level))
	t.sayIf(t.paced() && t.gaps == nil, "Request Rate: %s inference requests per second", sig(level))
}

func (o *Options) levelTitle() string { return pick(o.paced(), "Request Rate", "Concurrency") }

func (o *Options) throughput(w window) float64 { return w.Rate() * float64(o.inputs.Batch) }

func (t *test) printPass(trial int, w window) {
	latency := fmt.Sprintf("Avg latency: %d usec (std %d usec). ", usec(w.Latency.Mean()), usec(w.Latency.StdDev()))
	if t.percentile > 0 {
		latency = fmt.Sprintf("p%d latency: %d usec", t.percentile, usec(t.judged(w.Window)))
	}
	t.sayIf(t.verbose > 0, "  Pass [%d] throughput: %s infer/sec. %s", trial, sig(t.throughput(w)), latency)
}

func (t *test) printResult(r *result) {
	count, seconds := r.Latency.Count(), r.Duration().Seconds()
	t.say("  Client: ")
	t.say("    Request count: %d", count)
	t.printFailures(t.stdout, r)
	if late := 100 * float64(r.Late) / float64(count); late > 1 {
		t.say("    Avg send request rate: %.2f infer/sec", float64(count+r.Failed())/seconds)
		t.say("    [WARNING] Perf Analyzer was not able to keep up with the desired request rate. %.2f%% of the requests were delayed. ", late)
	}
	t.sayIf(t.model.Sequences, "    Sequence count: %d (%s seq/sec)", r.sequences, sig(float64(r.sequences)/seconds))
	t.say("    Throughput: %s infer/sec", sig(t.throughput(r.window)))
	t.sayIf(t.model.Decoupled, "    Response Throughput: %s infer/sec", sig(float64(r.responses)/seconds))
	t.sayIf(t.verbose > 0, "    Avg client overhead: %.2f%%", 100*(r.send+r.receive).Seconds()/seconds/float64(r.inFlight))
	t.sayIf(t.percentile < 0, "    Avg latency: %d usec (standard deviation %d usec)", usec(r.Latency.Mean()), usec(r.Latency.StdDev()))
	for _, p := range t.percentiles() {
		t.say("    p%d latency: %d usec", p, usec(r.Latency.Percentile(float64(p))))
	}
	t.say("    %s", t.clientTime(r))
	if t.paced() {
		t.printDelay(t.stdout, r)
	}
	if r.server != nil {
		t.say("  Server: ")
		t.printServer(r.server, "  ")
	}
	if t.gpus != nil {
		t.say("  Server Prometheus Metrics: ")
		r.gpus.print(t.stdout)
	}
}

// clientParts splits the mean latency into microseconds spent sending, waiting and receiving.
func (r *result) clientParts() (send, wait, receive int64) {
	n := time.Duration(max(r.requests, 1))
	send, receive = usec(r.send/n), usec(r.receive/n)
	return send, max(0, usec(r.Latency.Mean())-send-receive), receive
}

func (t *test) clientTime(r *result) string {
	send, wait, receive := r.clientParts()
	words := pick(t.grpc, []string{"gRPC", "marshal", "unmarshal", "(un)marshal request/response"}, []string{"HTTP", "send", "receive", "send/recv"})
	parts := fmt.Sprintf("%s %d usec + response wait %d usec", words[3], send+receive, wait)
	if t.verbose > 0 {
		parts = fmt.Sprintf("%s %d usec + response wait %d usec + %s %d usec", words[1], send, wait, words[2], receive)
	}
	return pick(t.model.Decoupled, "", fmt.Sprintf("Avg %s time: %d usec (%s)", words[0], usec(r.Latency.Mean()), parts))
}

// printDelay adds what perf_analyzer leaves out, in words that its users' patterns do not match.
func (t *test) printDelay(out io.Writer, r *result) {
	fmt.Fprintf(out, "    Achieved rate: %s of %s requests per second\n", sig(r.Rate()), sig(r.level))
	fmt.Fprintf(out, "    Latency from when due: mean %d usec", usec(r.FromDue.Mean()))
	for _, p := range t.percentiles() {
		fmt.Fprintf(out, ", p%d %d usec", p, usec(r.FromDue.Percentile(float64(p))))
	}
	fmt.Fprintln(out)
}

func (*test) printFailures(out io.Writer, r *result) {
	for _, f := range r.Failures {
		fmt.Fprintf(out, "    Failed (%s): %d, such as %.300q\n", f.Kind, f.Count, f.First)
	}
}

func (t *test) printServer(s *serverStats, indent string) {
	if s.success.count == 0 {
		t.say("%s  Request count: 0", indent)
		return
	}
	t.say("%s  Inference count: %d", indent, s.inferences)
	t.say("%s  Execution count: %d", indent, s.executions)
	t.sayIf(t.model.Cached, "%s  Cache hit count: %d\n%[1]s  Cache miss count: %[3]d", indent, s.hit.count, s.miss.count)
	t.say("%s  Successful request count: %d", indent, s.success.count)

	total := usec(s.success.mean())
	queue := usec(s.overLeaves(func(s *serverStats) time.Duration { return s.queue.mean() }))
	compute, served := usec(s.overLeaves((*serverStats).compute)), usec(s.overLeaves((*serverStats).served))
	stages := fmt.Sprintf("compute input %d usec + compute infer %d usec + compute output %d usec", usec(s.input.mean()), usec(s.infer.mean()), usec(s.output.mean()))
	work, ensemble := stages, len(s.composing) > 0
	if t.model.Cached {
		work = fmt.Sprintf("cache hit/miss %d usec", served)
	} else if ensemble {
		work = fmt.Sprintf("compute %d usec", compute)
	}
	t.say("%s  Avg request latency: %d usec (overhead %d usec + queue %d usec + %s)", indent, total, max(0, total-queue-served), queue, work)
	if t.model.Cached {
		hit := max(s.hit.mean(), s.overLeaves(func(s *serverStats) time.Duration { return s.hit.mean() }))
		lookup := usec(max(s.miss.mean(), s.overLeaves(func(s *serverStats) time.Duration { return s.miss.mean() })))
		t.say("%s%[1]s  Average Cache Hit Latency: %d usec", indent, usec(hit))
		t.say("%s%[1]s  Average Cache Miss Latency: %d usec %s", indent, lookup+compute, pick(ensemble, "", fmt.Sprintf("(cache lookup/insertion %d usec + %s)", lookup, stages)))
	}
	t.say("")
	t.sayIf(ensemble, "%sComposing models: ", indent)
	for _, part := range slices.SortedFunc(slices.Values(s.composing), func(a, b *serverStats) int { return strings.Compare(a.name, b.name) }) {
		t.say("%s%s, version: %s", indent, part.name, part.version)
		t.printServer(part, indent+"  ")
	}
}

func (t *test) printSummary() {
	t.say("Inferences/Second vs. Client %s Batch Latency", pick(t.percentile > 0, fmt.Sprint("p", t.percentile), "Average"))
	for _, r := range t.results {
		t.say("%s: %s, throughput: %s infer/sec, latency %d usec", t.levelTitle(), sig(r.level), sig(t.throughput(r.window)), usec(t.judged(r.Window)))
	}
}

package video_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/neso/neso/tests/harness"
)

func TestTheDemoFallsBackWhenThePublishersCannotBeReached(t *testing.T) {
	peer(t, "NESO_TEST_DEMO")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer proxy.Close()
	dir := t.TempDir()
	for name, target := range map[string]string{"bin": "bin/race", "go.mod": "go.mod", "go.sum": "go.sum", "yolo": "yolo"} {
		if err := os.Symlink(harness.Path(t, target), dir+"/"+name); err != nil {
			t.Fatal(err)
		}
	}
	out := harness.Run(t, "env", "-C", dir, "HTTPS_PROXY="+proxy.URL, "https_proxy="+proxy.URL, "NO_PROXY=", "no_proxy=", harness.Path(t, "scripts/demo"))
	if records := readRecords(t, dir+"/demo/annotated.jsonl"); !strings.Contains(out, "can't be reached") || len(records) != 240 || len(records[239].Boxes) != 3 {
		t.Errorf("got %d frames after:\n%s", len(records), out)
	}
}

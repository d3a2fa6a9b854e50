package guard

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/neso/neso/protocol"
)

func TestTicketsBoundRequestsAndBytes(t *testing.T) {
	g := &Guard{Options: Options{MaxRequests: 2, MaxBytes: 100}}
	first, _ := g.Admit()
	second, _ := g.Admit()
	if _, err := g.Admit(); !errors.Is(err, protocol.Unavailable) {
		t.Errorf("a third request: got %v", err)
	}
	if err := errors.Join(first.Hold(90), first.Hold(90)); err != nil {
		t.Errorf("the only request that holds bytes: got %v", err)
	}
	if err := second.Hold(1); !errors.Is(err, protocol.Unavailable) {
		t.Errorf("a byte too many: got %v", err)
	}
	first.Return()
	first.Return()
	if err := second.Hold(100); err != nil {
		t.Errorf("after the first request: got %v", err)
	}
	if second.Return(); g.requests.Load() != 0 || g.bytes.Load() != 0 {
		t.Errorf("%d requests and %d bytes are left", g.requests.Load(), g.bytes.Load())
	}
}

func TestSiteChecksHostAndOrigin(t *testing.T) {
	g := &Guard{Options: Options{Hosts: []string{"proxy.example"}, Origins: []string{"https://app.example"}}}
	for _, c := range []struct {
		address, host, origin string
		want                  int
	}{
		{"127.0.0.1:1", "localhost:1", "", 200},
		{"127.0.0.1:1", "LOCALHOST.", "", 200},
		{"127.0.0.1:1", "[::1]:1", "", 200},
		{"127.0.0.1:1", "0.0.0.0:1", "", 200},
		{"127.0.0.1:1", "proxy.example:443", "", 200},
		{"127.0.0.1:1", "localhost:1", "http://localhost:1", 200},
		{"127.0.0.1:1", "localhost:1", "https://app.example", 200},
		{"127.0.0.1:1", "rebound.example:1", "http://rebound.example:1", 403},
		{"[::1]:1", "127.0.0.1.rebound.example:1", "", 403},
		{"localhost:1", "notlocalhost:1", "", 403},
		{"127.0.0.1:1", "localhost:1", "http://localhost:2", 403},
		{"127.0.0.1:1", "localhost:1", "null", 403},
		{"127.0.0.1:1", "localhost:1", "http://app.example", 403},
		{"0.0.0.0:1", "service.example:1", "", 403},
	} {
		req, reply := &http.Request{Host: c.host, Header: http.Header{"Origin": {c.origin}}}, httptest.NewRecorder()
		if g.Site(c.address).Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(reply, req); reply.Code != c.want {
			t.Errorf("%+v: got %d", c, reply.Code)
		}
	}
}

func TestAPublicPortAnswersToAnyHostButNotAnyOrigin(t *testing.T) {
	site := new(Guard).Site("0.0.0.0:1")
	if _, err := site.Check("service.example", ""); err != nil {
		t.Error(err)
	}
	if _, err := site.Check("service.example", "https://other.example"); err == nil {
		t.Error("another origin was admitted")
	}
}

func TestKeyFilesAsEditorsSaveThem(t *testing.T) {
	read := func(text string) (Keys, error) {
		path := filepath.Join(t.TempDir(), "keys")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return ReadKeys(path)
	}
	clean, _ := read("a\nb\n")
	for _, text := range []string{"\uFEFFa\r\nb", "# team\n\n a \n\tb\n\n", "a\rb\r", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		if got, err := read(text); len(got) != 2 || !maps.Equal(got, clean) {
			t.Errorf("%q: got %d keys, %v", text, len(got), err)
		}
	}
	for _, text := range []string{"", "# none\n", "secret # note\n"} {
		if _, err := read(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestBadRestrictionsAreRefusedWithoutTheirValue(t *testing.T) {
	for _, rule := range []string{"health", "health:key", "health:=secret", "key=secret", "key=secret:a=b", "other:key=secret", "trace,trace:key=secret"} {
		if _, err := ParseRestrictions([]string{rule}, ""); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}

func TestForwardingLeavesOutCredentialsAndRefusesReservedNames(t *testing.T) {
	g, rules := &Guard{}, HeaderRules{Forward: regexp.MustCompile(".")}
	rules.Restricted, _ = ParseRestrictions([]string{"inference:Admin=1"}, "")
	var req protocol.Request
	err := errors.Join(g.Keys.Add("k"), g.Forward(rules, maps.All(map[string]string{"Authorization": "Bearer k", "X-API-Key": "k", "admin": "1", "User": "u"}), &req))
	if err != nil || !maps.Equal(req.Params, protocol.Params{"User": "u"}) {
		t.Errorf("got %v, %v", req.Params, err)
	}
	for _, name := range []string{"sequence_id", "priority", "triton_other"} {
		if err := g.Forward(rules, maps.All(map[string]string{name: "1"}), &req); !errors.Is(err, protocol.InvalidArgument) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

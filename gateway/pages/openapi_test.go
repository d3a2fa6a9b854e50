package pages

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheDescriptionHasEveryRouteAndSchema(t *testing.T) {
	description := describe("1")
	rules, err := os.ReadFile("../../protocol/pb/rest.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range regexp.MustCompile(`(get|post): (/\S+)`).FindAllStringSubmatch(string(rules), -1) {
		path := strings.ReplaceAll(rule[2], "model_name", "name")
		if description["paths"].(map[string]object)[path][rule[1]] == nil && !strings.Contains(path, "cudasharedmemory") {
			t.Errorf("%s is not described", rule[0])
		}
	}
	text, err := json.Marshal(description)
	if err != nil {
		t.Fatal(err)
	}
	for _, ref := range regexp.MustCompile(`#/components/schemas/([^"]+)`).FindAllStringSubmatch(string(text), -1) {
		if description["components"].(object)["schemas"].(schemas)[ref[1]] == nil {
			t.Errorf("%s has no schema", ref[1])
		}
	}
}

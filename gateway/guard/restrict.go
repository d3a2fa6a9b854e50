package guard

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
)

// An API is a group of routes, or of RPCs, that can be restricted together.
type API string

// The APIs, by the names that Triton's flags use.
const (
	Health          API = "health"
	Metadata        API = "metadata"
	Inference       API = "inference"
	SharedMemory    API = "shared-memory"
	ModelConfig     API = "model-config"
	ModelRepository API = "model-repository"
	Statistics      API = "statistics"
	Trace           API = "trace"
	Logging         API = "logging"
)

var apis = []API{Health, Metadata, Inference, SharedMemory, ModelConfig, ModelRepository, Statistics, Trace, Logging}

// Restrictions gives the header that each restricted API of one transport needs.
type Restrictions map[API]secret

type secret struct{ header, value string }

// ParseRestrictions reads rules such as "trace,logging:admin-key=value". The header's name gets the prefix.
// Its errors leave the value out.
func ParseRestrictions(rules []string, prefix string) (Restrictions, error) {
	r := Restrictions{}
	for _, rule := range rules {
		names, pair, _ := strings.Cut(rule, ":")
		header, value, _ := strings.Cut(pair, "=")
		if header == "" || value == "" || strings.Contains(names, "=") {
			return nil, errors.New("expected API[,API...]:KEY=VALUE")
		}
		for name := range strings.SplitSeq(names, ",") {
			api := API(strings.TrimSpace(name))
			if !slices.Contains(apis, api) {
				return nil, fmt.Errorf("unknown API '%s'; expected one of %v", api, apis)
			}
			if _, taken := r[api]; taken {
				return nil, fmt.Errorf("'%s' is restricted twice", api)
			}
			r[api] = secret{strings.ToLower(prefix + header), value}
		}
	}
	return r, nil
}

// Check refuses a request for a restricted API that lacks its header.
func (r Restrictions) Check(api API, header Headers) error {
	need, restricted := r[api]
	if !restricted || subtle.ConstantTimeCompare([]byte(header(need.header)), []byte(need.value)) == 1 {
		return nil
	}
	return refuse(http.StatusForbidden, codes.Unavailable, "This API is restricted, expecting header '%s'", need.header)
}

package guard

import (
	"iter"
	"regexp"
	"strings"

	"github.com/neso/neso/protocol"
)

// HeaderRules say what one transport does with a request's headers.
type HeaderRules struct {
	Restricted Restrictions
	// Forward, if set, matches the names of the headers that become request parameters.
	Forward *regexp.Regexp
}

// Forward stores the headers that the rules select as parameters of req. The server's own credentials never reach a model.
func (g *Guard) Forward(rules HeaderRules, headers iter.Seq2[string, string], req *protocol.Request) error {
	for name, value := range headers {
		if rules.Forward.MatchString(name) && !g.credential(rules.Restricted, strings.ToLower(name)) {
			if err := req.SetHeader(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Guard) credential(restricted Restrictions, header string) bool {
	for _, need := range restricted {
		if need.header == header {
			return true
		}
	}
	return len(g.Keys) > 0 && (header == bearerHeader || header == keyHeader)
}

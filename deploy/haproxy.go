package deploy

import (
	_ "embed"
	"strings"
	"text/template"
)

//go:embed haproxy.cfg.tmpl
var haproxyTemplate string

// haproxy fills the template with our own constants alone: no user's text reaches it.
func (s *Stack) haproxy() (string, error) {
	var text strings.Builder
	err := template.Must(template.New(HAProxyFile).Parse(haproxyTemplate)).Execute(&text, struct {
		Replicas  []string
		ReadyPath string
		GRPC      bool
	}{s.names(), s.Server.readyPath, s.Server.grpc})
	return text.String(), err
}

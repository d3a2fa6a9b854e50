package deploy

import (
	"fmt"
	"net/netip"
	"strings"

	"go.yaml.in/yaml/v3"
)

const haproxyImage = "haproxy:3.2-alpine"

// A service is the part of the Compose specification that a stack uses.
type service struct {
	Image   string   `yaml:"image"`
	Command []string `yaml:"command,omitempty"`
	CPUSet  string   `yaml:"cpuset,omitempty"`
	// A nil value is taken from the environment of `docker compose`.
	Environment map[string]any `yaml:"environment,omitempty"`
	Volumes     []volume       `yaml:"volumes"`
	Ports       []string       `yaml:"ports,omitempty"`
	ShmSize     string         `yaml:"shm_size,omitempty"`
	CapAdd      []string       `yaml:"cap_add,omitempty,flow"`
	CapDrop     []string       `yaml:"cap_drop,omitempty,flow"`
	SecurityOpt []string       `yaml:"security_opt,omitempty,flow"`
	Init        bool           `yaml:"init,omitempty"`
	Restart     string         `yaml:"restart"`
	StopGrace   string         `yaml:"stop_grace_period"`
}

type volume struct {
	Type     string `yaml:"type"`
	Source   string `yaml:"source"`
	Target   string `yaml:"target"`
	ReadOnly bool   `yaml:"read_only,omitempty"`
}

func (s *Stack) compose() (string, error) {
	services := map[string]service{"haproxy": s.proxyService()}
	for i, name := range s.names() {
		replica := s.Server.service(s.Replicas[i])
		replica.Command, replica.CPUSet, replica.Init = s.Server.args, s.Replicas[i].String(), true
		for _, secret := range s.Server.secrets {
			replica.Environment[secret] = nil
		}
		services[name] = replica
	}
	for name, each := range services {
		each.Restart, each.StopGrace = "unless-stopped", "45s"
		services[name] = each
	}
	var text strings.Builder
	text.WriteString("# Written by `neso deploy`. Variables without a value come from the environment of `docker compose`.\n")
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(map[string]any{"services": services})
	// Compose would read a dollar sign in a path or an argument as a variable.
	return strings.ReplaceAll(text.String(), "$", "$$"), err
}

func (s *Stack) proxyService() service {
	ports := []string{fmt.Sprintf("%v:8000", netip.AddrPortFrom(s.Address, s.HTTPPort))}
	if s.Server.grpc {
		ports = append(ports, fmt.Sprintf("%v:8001", netip.AddrPortFrom(s.Address, s.GRPCPort)))
	}
	return service{
		Image: haproxyImage, CPUSet: s.ProxyCores.String(), Ports: ports, CapDrop: []string{"ALL"},
		Volumes: []volume{{Type: "bind", Source: "./" + HAProxyFile, Target: "/usr/local/etc/haproxy/haproxy.cfg", ReadOnly: true}},
	}
}

// Package deploy writes the Compose and HAProxy files for replicas of a server that share one machine.
package deploy

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/utils/cpuset"
)

// The files that Write makes.
const (
	ComposeFile = "docker-compose.yml"
	HAProxyFile = "haproxy.cfg"
)

// secretFlag matches the servers' flags whose value is a secret, not the name of a file.
var secretFlag = regexp.MustCompile(`^--(api.key|hf.token|http.restricted.api|grpc.restricted.protocol)$`)

// A Stack is replicas of one server behind HAProxy.
type Stack struct {
	Server Server
	// Replicas holds the cores of each.
	Replicas []cpuset.CPUSet
	// ProxyCores is empty to leave HAProxy unpinned.
	ProxyCores cpuset.CPUSet
	// Address and the ports are where the host publishes the balancer.
	Address            netip.Addr
	HTTPPort, GRPCPort uint16
}

// Write puts the stack's files into dir. It replaces files that differ only if forced to.
func (s *Stack) Write(dir string, force bool) error {
	if err := s.check(); err != nil {
		return err
	}
	compose, err := s.compose()
	if err != nil {
		return err
	}
	haproxy, err := s.haproxy()
	if err != nil {
		return err
	}
	files := map[string]string{filepath.Join(dir, ComposeFile): compose, filepath.Join(dir, HAProxyFile): haproxy}
	for path, text := range files {
		if old, err := os.ReadFile(path); !force && !errors.Is(err, fs.ErrNotExist) && string(old) != text {
			return fmt.Errorf("%s exists; choose another folder with --output, or replace it with --force", path)
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stack) check() error {
	taken := s.ProxyCores
	for _, cores := range s.Replicas {
		if both := taken.Intersection(cores); !both.IsEmpty() {
			return fmt.Errorf("cores %v are given out twice: each replica, and HAProxy, needs its own", both)
		}
		taken = taken.Union(cores)
	}
	if s.HTTPPort == 0 || (s.Server.grpc && (s.GRPCPort == 0 || s.GRPCPort == s.HTTPPort)) {
		return errors.New("--ha_port and --ha_grpc_port must be two different ports from 1 to 65535")
	}
	for _, arg := range s.Server.args {
		if flag, _, _ := strings.Cut(arg, "="); secretFlag.MatchString(flag) {
			return fmt.Errorf("%s would put a secret into %s; export %s before `docker compose up` instead", flag, ComposeFile, strings.Join(s.Server.secrets, " or "))
		}
	}
	return nil
}

// names returns the replicas' service names, which are also their host names.
func (s *Stack) names() []string {
	names := make([]string, len(s.Replicas))
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", s.Server.name, i+1)
	}
	return names
}

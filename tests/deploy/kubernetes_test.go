package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/tests/harness"
)

// cluster starts etcd and kube-apiserver, and returns a kubectl for which a warning is a failure.
func cluster(t *testing.T) func(args ...string) string {
	dir, ports := harness.Files(t, map[string]string{"tokens.csv": "test,admin,1,system:masters\n"}), must(launch.FreePorts(3))
	key, etcd := filepath.Join(dir, "accounts.key"), fmt.Sprint("http://127.0.0.1:", ports[0])
	harness.Run(t, "openssl", "genrsa", "-out", key, "2048")
	background(t, "etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", fmt.Sprint("http://127.0.0.1:", ports[1]))
	background(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		fmt.Sprint("--secure-port=", ports[2]), "--cert-dir", dir, "--token-auth-file", filepath.Join(dir, "tokens.csv"),
		"--service-account-key-file", key, "--service-account-signing-key-file", key, "--service-account-issuer=test")
	kubectl := []string{
		"kubectl", "--kubeconfig", os.DevNull, "--cache-dir", dir, "--server", fmt.Sprint("https://127.0.0.1:", ports[2]), "--token=test",
		"--certificate-authority", filepath.Join(dir, "apiserver.crt"), "--warnings-as-errors", "--namespace=models",
	}
	eventually(t, "the API server was ready", func() bool {
		_, err := harness.Try(t, slices.Concat(kubectl, []string{"get", "--raw=/readyz"})...)
		return err == nil
	})
	return func(args ...string) string { t.Helper(); return harness.Run(t, slices.Concat(kubectl, args)...) }
}

// checkArgs runs a container's arguments, given as JSON, and asks for the paths that it is probed on.
func checkArgs(t *testing.T, list string, paths ...string) {
	var args []string
	decode(t, list, &args)
	server := must(launch.Start(t.Context(), append([]string{harness.Program(t, "neso")}, mounted(args, echoRepository(t))...)...))
	for _, path := range paths {
		harness.Run(t, "curl", "--fail", "--noproxy", "*", "http://"+server.HTTP+path)
	}
	if err := server.Stop(); err != nil {
		t.Error(err)
	}
}

func TestKubernetesTakesTheManifests(t *testing.T) {
	heavy(t, "test-kubernetes")
	kubectl := cluster(t)
	apply := func(name string) {
		t.Log(kubectl("apply", "--validate=strict", "-k", harness.Path(t, "deploy", "kubernetes", name)))
	}
	kubectl("create", "namespace", "models")
	kubectl("label", "namespace", "models", "pod-security.kubernetes.io/warn=restricted")
	apply("base")
	apply("autoscaling")
	container := func(field string) string {
		return kubectl("get", "deployment", "neso", "-o", "jsonpath={.spec.template.spec.containers[0]."+field+"}")
	}
	probes := strings.Fields(container("*.httpGet.path"))
	if len(probes) != 3 || container("image") != "neso:cpu" {
		t.Errorf("the container has the probes %q and the image %q", probes, container("image"))
	}
	checkArgs(t, container("args"), probes...)

	crd := os.Getenv("KSERVE_CRD")
	if crd == "" {
		t.Log("to check the ServingRuntime too, set KSERVE_CRD to KServe's config/crd/full/serving.kserve.io_servingruntimes.yaml")
		return
	}
	kubectl("create", "--warnings-as-errors=false", "-f", crd)
	eventually(t, "KServe's API was served", func() bool { return strings.Contains(kubectl("api-versions"), "serving.kserve.io") })
	apply("kserve")
	checkArgs(t, kubectl("get", "servingruntime", "neso", "-o", "jsonpath={.spec.containers[0].args}"), "/v2/models/echo/ready")
}

# Packaging, and the checks of installing, deploying and surviving faults.
.PHONY: dist test-dist test-install test-deploy test-kubernetes chaos chaos-short deploy-tools kubernetes-tools

# usage: $(call conda-once,FILE,DIR)
conda-once = cmp -s $1 $2/.done || { scripts/conda-env $1 $2 && cp $1 $2/.done; }
HEAVY_TEST := go test -v -count 1 -timeout 0
DIST := dist/neso-$(VERSION)-linux-$(shell uname -m).tar.gz
DURATION := 10m

deploy-tools:
	@$(call conda-once,scripts/deploy-tools.yml,$(DEPS)/deploy)

kubernetes-tools:
	@$(call conda-once,scripts/kubernetes.yml,$(DEPS)/kubernetes)

dist: build deploy-tools
	PATH=$$PATH:$(DEPS)/deploy/bin python scripts/dist.py $(ENV) $(DIST)

test-dist: dist
	$(HEAVY_TEST) -run Archive ./tests/install -archive $(abspath $(DIST))

# Installs the last commit, not the working tree.
test-install: $(ENV)/.done
	$(HEAVY_TEST) -run GoInstall ./tests/install

# conda-forge has no HAProxy.
test-deploy: build-race deploy-tools triton
	@PATH=$$PATH:/usr/sbin command -v haproxy >/dev/null || { echo "This needs HAProxy 2.6 or later: apt-get install haproxy" >&2; exit 1; }
	PATH=$$PATH:$(DEPS)/deploy/bin:$(DEPS)/triton/bin:/usr/sbin $(HEAVY_TEST) -skip Kubernetes ./tests/deploy

test-kubernetes: build-race kubernetes-tools
	PATH=$(DEPS)/kubernetes/bin:$$PATH $(HEAVY_TEST) -run Kubernetes ./tests/deploy

chaos: build-race $(ENV)/.python
	$(HEAVY_TEST) ./tests/chaos -duration $(DURATION) $(ARGS)

chaos-short: DURATION := 1m
chaos-short: chaos

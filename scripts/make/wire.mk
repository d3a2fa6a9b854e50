.PHONY: fuzz test-clients

# Runs every fuzz target in turn, or those whose names match FUZZ. Go keeps a failing input under testdata/, where it becomes a test.
FUZZTIME ?= 10m
FUZZ ?= .
fuzz: $(ENV)/.done
	@git grep --untracked -oE '^func Fuzz\w+' -- '*_test.go' | sed 's/:func / /' | grep -E ' .*($(FUZZ))' | { failed=0; \
		while read -r file name; do \
			echo "$$name ($$file)"; \
			go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "./$$(dirname "$$file")" || failed=1; \
		done; exit $$failed; }

# KServe's Python client and Ultralytics, against the server.
test-clients: build-race $(ENV)/.python ultralytics $(DEPS)/kserve/.complete
	python -m pytest tests/python/heavy_clients.py

$(DEPS)/kserve/.complete: | $(ENV)/.done
	python -m venv $(DEPS)/kserve
	$(DEPS)/kserve/bin/pip install --quiet --disable-pip-version-check kserve
	touch $@

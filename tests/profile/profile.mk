# Profiles in the hands of their readers: Google's pprof, perf and a browser.
.PHONY: test-profile

test-profile: ## read profiles with Google's pprof, compare them with perf's, click the flame graph
	deploy/install-packages.sh deploy/packages.txt tests/packages.txt tests/profile/packages.txt
	$(submake) all workloads
	mkdir -p $(O)/profile
	GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$(abspath $(O))/profile/cache \
		go build -o $(O)/profile/pyroscope-check tests/profile/pyroscope_check.go
	PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter PROFILE_DIR=$(abspath $(O))/profile \
		$(PYTEST) tests/profile $(if $(K),-k '$(K)')

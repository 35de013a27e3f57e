# Profiles in the hands of their readers: Google's pprof, perf and a browser. And the names in them,
# against Go's own tools and real runtimes.
.PHONY: test-profile test-symbols

PROFILE_TESTS := tests/profile -m 'not long'

test-profile: ## read profiles with Google's pprof, compare them with perf's, click the flame graph
	deploy/install-packages.sh deploy/packages.txt tests/packages.txt tests/profile/packages.txt
	tests/unpack-servers.sh tests/servers.txt $(O)/servers
	$(submake) all workloads
	mkdir -p $(O)/profile
	GO111MODULE=off GOPATH=/usr/share/gocode GOCACHE=$(abspath $(O))/profile/cache \
		go build -o $(O)/profile/pyroscope-check tests/profile/pyroscope_check.go
	PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter PROFILE_DIR=$(abspath $(O))/profile \
		$(PYTEST) $(PROFILE_TESTS) $(if $(K),-k '$(K)')

test-symbols: arm64 ## name every kind of Go build, the kubelet, each Python, the JVM and Node
	$(MAKE) test-profile PROFILE_TESTS='tests/profile --ignore tests/profile/test_readers.py'

# The integration tests on Debian's own kernels, in emulated guests.
GUEST_PYTEST := $(PYTEST) --tb=short
# Pure cgroup v1 has no BPF sources, and a hybrid host differs from v2 only in where files are.
V1_TESTS := $(addprefix tests/integration/test_,counters.py discovery.py profile.py usage.py)

.PHONY: test-vm test-amd64 vm-packages

vm-packages: test-packages
	deploy/install-packages.sh tests/vm/packages.txt

test-amd64: vm-packages ## run the integration tests on Linux 6.1 and 6.12, and on cgroup v1
	$(submake) all workloads
	tests/vm/amd64.sh --timeout 1200 --kernel 6.1 -- $(GUEST_PYTEST) tests/integration
	tests/vm/amd64.sh --timeout 1200 --kernel 6.12 -- $(GUEST_PYTEST) tests/integration
	tests/vm/amd64.sh --timeout 1200 --kernel 6.1 --cgroup v1 -- $(GUEST_PYTEST) $(V1_TESTS)

test-vm: ## run the amd64 and arm64 guests, and a short lock storm
	$(MAKE) test-storm STORM_SECONDS=15
	$(MAKE) test-amd64
	$(MAKE) test-arm64

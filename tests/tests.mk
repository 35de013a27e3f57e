# Tests, linters and the demo.
PYTEST := /usr/bin/python3 -B -m pytest -p no:cacheprovider -q -ra
SANITIZED := $(O)/asan
UNIT_TESTS := $(patsubst %.c,$(O)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(O)/obj/%.o,\
	$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
WORKLOADS := $(patsubst %.c,$(O)/%,$(wildcard tests/workloads/*.c))
submake = $(MAKE) -j$(shell nproc)
make_sanitized = $(submake) O=$(SANITIZED) SANITIZE=address,undefined CFLAGS='-O1 -g'

# A scrape, a push to a real Prometheus, and a diagnosis.
SMOKE_TESTS := \
	test_agent.py::test_every_source_runs_and_a_busy_unit_has_under_60_series \
	test_agent.py::test_sigterm_takes_a_last_reading_and_flushes \
	test_push.py::test_requests_keep_the_rules_of_the_protocol \
	test_why.py::test_why_names_the_neighbour

.PHONY: check test-smoke test test-packages test-unit test-integration unit-tests workloads sanitized demo docs

$(O)/libcgmeter.a: $(OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

$(O)/tests/unit/%: $(O)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(O)/libcgmeter.a
	mkdir -p $(@D)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ -lcmocka $(LIBS) $(LDLIBS)

# Static, so that they run in an empty container and fault in no shared libraries.
$(O)/tests/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	$(call say,CC,$<)
	mkdir -p $(@D)
	$(CC) -std=gnu11 -D_GNU_SOURCE -O2 $(WARNINGS) -static -pthread $(LDFLAGS) -o $@ $<

workloads: $(WORKLOADS)

sanitized:
	$(make_sanitized) all

unit-tests: $(UNIT_TESTS)
	status=0; for test in $^; do $$test || status=1; done; exit $$status

test-packages:
	deploy/install-packages.sh deploy/packages.txt tests/packages.txt
	tests/unpack-servers.sh tests/servers.txt $(O)/servers

test-unit: ## run the cmocka tests under ASan and UBSan; needs no root
	$(make_sanitized) unit-tests

test-integration: ## run the agent, built with ASan and UBSan, against this kernel; K=WORD picks tests
	$(submake) all workloads $(O)/tests/bench/history_week
	$(make_sanitized) all
	CGMETER=$(SANITIZED)/cgmeter $(PYTEST) tests/integration $(if $(K),-k '$(K)') \
		$(if $(MARKED),-m '$(MARKED)')

test-smoke: test-packages ## run a few of the integration tests
	$(submake) workloads
	$(make_sanitized) all
	CGMETER=$(SANITIZED)/cgmeter $(PYTEST) $(addprefix tests/integration/,$(SMOKE_TESTS))

check: ## before a commit: lint what changed, run the unit tests and, as root, the smoke tests
	deploy/install-packages.sh deploy/packages.txt tests/lint-packages.txt
	$(MAKE) lint-changed
	$(MAKE) test-unit test-recorded
ifeq ($(shell id -u),0)
	$(MAKE) test-smoke
else
	echo 'Skipped without root: the smoke tests of the real agent (a scrape, a push and `why`).'
	echo 'To run them too: sudo make check'
endif

test: ## install what is missing and run the unit and integration tests
ifeq ($(shell id -u),0)
	$(MAKE) test-packages
	$(MAKE) test-unit test-recorded
	$(MAKE) test-integration
else
	deploy/install-packages.sh deploy/packages.txt
	$(MAKE) test-unit
	echo 'Skipped without root: the integration tests (cgroups, perf events, BPF, Prometheus).'
	echo 'To run them too: sudo make test'
endif

demo: test-packages ## stage a disk incident among containers, and explain it after it has ended
	$(submake) all workloads
	PYTHONPATH=tests/integration CGMETER=$(O)/cgmeter /usr/bin/python3 -B tests/demo.py

docs: $(O)/cgmeter ## write docs/metrics.md from the metric descriptors
	$(O)/cgmeter metrics >docs/metrics.md

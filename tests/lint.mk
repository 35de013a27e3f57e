# Linters. `make build/tidy/PATH.c.ok` runs clang-tidy on one file.
find_files = $(sort $(shell find $(1) -type f $(2)))
C_FILES := $(call find_files,collector bpf deploy tests,-name '*.[ch]')
SHELL_FILES := .ci/run $(shell grep -rlE '^\#!.*sh$$|^\# shellcheck shell' deploy tests)

.PHONY: lint lint-style lint-tidy lint-changed lint-files format

$(O)/tidy/bpf/%.c.ok: bpf/%.c $(O)/gen/%.o .clang-tidy
	$(call say,TIDY,$<)
	clang-tidy --quiet $< -- $(BPF_CFLAGS) 2>/dev/null
	mkdir -p $(@D) && touch $@

# The object stands in for the headers that the file includes.
$(O)/tidy/%.c.ok: %.c $(O)/obj/%.o .clang-tidy
	$(call say,TIDY,$<)
	clang-tidy --quiet $< -- -std=gnu11 $(WARNINGS) $(INCLUDES) $(ANALYZER_FLAGS) 2>/dev/null
	mkdir -p $(@D) && touch $@

# For the whole tree, the static analyzer gets a third of its usual steps in each function, which
# more than halves the time. `lint-changed` keeps them all.
lint-tidy: ANALYZER_FLAGS := -Xclang -analyzer-config -Xclang max-nodes=75000
lint-tidy: $(patsubst %,$(O)/tidy/%.ok,$(filter %.c,$(C_FILES)))

lint-style:
	clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x -P SCRIPTDIR $(SHELL_FILES)
	/usr/bin/python3 -m flake8 deploy tests
	tests/check-includes.sh

# A header is checked through a file that includes it: its own .c file, or else the first.
includers = $(wildcard $(1:.h=.c)) $(shell grep -lF '$(patsubst collector/%,%,$(1))"' \
	$(filter %.c,$(C_FILES)))
TIDY_FILES = $(sort $(filter %.c,$(filter $(C_FILES),$(FILES))) \
	$(foreach header,$(filter %.h,$(FILES)),$(firstword $(call includers,$(header)))))
run_on = $(if $(2),$(1) $(2))

lint-files: $(TIDY_FILES:%=$(O)/tidy/%.ok)
	$(call run_on,clang-format --dry-run --Werror,$(filter $(C_FILES),$(FILES)))
	$(call run_on,shellcheck -x -P SCRIPTDIR,$(filter $(SHELL_FILES),$(FILES)))
	$(call run_on,/usr/bin/python3 -m flake8,$(filter %.py,$(FILES)))
	tests/check-includes.sh

# With the sanitized objects, which the tests need anyway.
lint-changed: ## lint the files that changed since the merge base, or since BASE=COMMIT
	files=$$(tests/changed-files.sh $(BASE)) && \
		echo "Changed files to lint: $$(echo $$files | wc -w)" && \
		$(make_sanitized) lint-files FILES="$$(echo $$files)"

lint: ## run clang-format, clang-tidy, shellcheck, flake8 and the include rule
	deploy/install-packages.sh deploy/packages.txt tests/lint-packages.txt
	$(MAKE) lint-style
	$(MAKE) -j$(shell nproc) lint-tidy

format: ## apply clang-format
	clang-format -i $(C_FILES)

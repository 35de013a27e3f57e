# `make help` lists the targets. Everything that is built goes under $(O).
VERSION := 0.1.0

O ?= build
PREFIX ?= /usr/local
CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
PROTOC_C ?= protoc-c
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
ifdef CROSS_COMPILE
CC := $(CROSS_COMPILE)gcc
AR := $(CROSS_COMPILE)ar
endif

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers -Wvla -Wundef
# Clang 14 takes a variable that is there only for its cleanup function as unused, and a long string
# in a table as a missing comma.
ifneq ($(findstring clang,$(shell $(CC) --version 2>/dev/null)),)
WARNINGS += -Wno-unused-variable -Wno-string-concatenation
endif
INCLUDES := -D_GNU_SOURCE -DCGMETER_VERSION='"$(VERSION)"' -iquote collector -iquote . \
	-isystem $(O)/gen
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) $(SANITIZER_FLAGS)
ALL_LDFLAGS = -pthread -Wl,--as-needed,-z,relro,-z,now $(LDFLAGS) $(SANITIZER_FLAGS)
LIBS := -lbpf -lcgroup -lprotobuf-c -lcurl -lsnappy -lz -lmicrohttpd -lyaml -ljansson -lpfm \
	-ldw -lelf -liberty -lsqlite3 -lzstd -llzma -lncursesw -ltinfo -lm
# Version 3 of the instruction set has the atomic exchanges. Only the C library's copy of the
# kernel's stable headers is read, so the result does not depend on the build host's kernel.
BPF_CFLAGS = -target bpf -mcpu=v3 -O2 -g -Wall -Werror -iquote . -fdebug-prefix-map="$(CURDIR)"=. \
	-idirafter /usr/include/$(shell uname -m)-linux-gnu

SOURCES := $(sort $(shell find collector -name '*.c'))
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
SCHEMAS := $(wildcard proto/*.proto)
GENERATED := $(BPF_SOURCES:bpf/%.bpf.c=$(O)/gen/%.skel.h) \
	$(SCHEMAS:proto/%.proto=$(O)/gen/%.pb-c.h)
MAIN_OBJECT := $(O)/obj/collector/cli/main.o
OBJECTS := $(filter-out $(MAIN_OBJECT),$(SOURCES:%.c=$(O)/obj/%.o)) \
	$(SCHEMAS:proto/%.proto=$(O)/gen/%.pb-c.o)

ifneq ($(V),1)
.SILENT:
say = printf '  %-7s %s\n' $(1) $(2)
else
say = :
endif
MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all run clean help can-build FORCE

all: $(O)/cgmeter ## build the program

$(O)/cgmeter: $(MAIN_OBJECT) $(OBJECTS)
	$(call say,LINK,$@)
	$(CC) $(ALL_LDFLAGS) -o $@ $^ $(LIBS) $(LDLIBS)

can-build:
	for tool in $(firstword $(CC)) $(firstword $(CLANG)) $(BPFTOOL) $(PROTOC_C); do \
		command -v $$tool >/dev/null || { echo "$$tool is missing. On Debian 12, run:" \
			"sudo deploy/install-packages.sh deploy/packages.txt" >&2; exit 1; }; \
	done
	mkdir -p $(O) 2>/dev/null && [ -w $(O) ] || { echo "Cannot write to $(O). If sudo made it," \
		"use sudo again, or start over with: sudo make clean" >&2; exit 1; }

# Rewritten only when the compiler or its flags change, which then rebuilds every object.
$(O)/flags: export FLAGS = $(CC) $(ALL_CFLAGS) $(ALL_LDFLAGS)
$(O)/flags: FORCE | can-build
	echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" >$@

# -MD, not -MMD: generated headers are included as system headers, to keep them out of the warnings.
$(O)/obj/%.o: %.c $(O)/flags | $(GENERATED)
	$(call say,CC,$<)
	mkdir -p $(@D)
	$(CC) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

$(O)/obj/collector/encode/flame_graph.o: collector/encode/flame_graph.js

$(O)/gen/%.bpf.o: bpf/%.bpf.c | can-build
	$(call say,BPF,$<)
	mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -MMD -MP -MT $@ -MF $(@:.o=.d) -c -o $@.debug $<
	$(BPFTOOL) gen object $@ $@.debug

$(O)/gen/%.skel.h: $(O)/gen/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

$(O)/gen/%.pb-c.c $(O)/gen/%.pb-c.h: proto/%.proto | can-build
	$(call say,PROTO,$<)
	mkdir -p $(@D)
	$(PROTOC_C) --proto_path=proto --c_out=$(@D) $<

$(O)/gen/%.pb-c.o: $(O)/gen/%.pb-c.c $(O)/flags | $(GENERATED)
	$(CC) $(ALL_CFLAGS) -c -o $@ $<

run: ## install what is missing, build, and run the agent; PUSH=URL adds a push, ARGS= more flags
	deploy/install-packages.sh deploy/packages.txt
	$(MAKE) -j$(shell nproc) all
	exec $(O)/cgmeter run $${PUSH:+--push "$$PUSH"} $(ARGS)

clean: ## remove all build output
	rm -rf $(O)

help: ## show this list
	sed -n 's/^\([a-z0-9-]*\):.* ## /\1\t/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 18

include $(sort $(wildcard deploy/*.mk tests/*.mk tests/*/*.mk))
-include $(shell find $(O)/obj $(O)/gen -name '*.d' 2>/dev/null)

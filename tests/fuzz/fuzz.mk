# libFuzzer targets for the parsers, under ASan and UBSan. Each also checks the properties that
# its file names. libyaml, jansson, libpfm4, libelf and liblzma are not instrumented.
FUZZ_SECONDS ?= 300
FUZZ_TARGETS := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
# Fixed addresses make a run repeatable.
make_fuzzers = $(submake) O=$(O)/fuzz CC=$(CLANG) SANITIZE=fuzzer-no-link,address,undefined \
	CFLAGS='-O1 -gline-tables-only -fno-sanitize-coverage=stack-depth' LDFLAGS=-no-pie fuzzers

.PHONY: fuzz test-fuzz fuzzers fuzz-packages

$(O)/fuzz_%: $(O)/obj/tests/fuzz/fuzz_%.o $(O)/obj/tests/fuzz/support.o $(O)/libcgmeter.a
	$(call say,LINK,$@)
	$(CC) $(ALL_LDFLAGS) -fsanitize=fuzzer -Wl,--wrap=hash_seed -o $@ $^ $(LIBS) $(LDLIBS)

fuzzers: $(FUZZ_TARGETS:%=$(O)/fuzz_%)

fuzz-packages:
	deploy/install-packages.sh deploy/packages.txt tests/fuzz/packages.txt

fuzz: fuzz-packages ## fuzz each parser for FUZZ_SECONDS, on from the last run; K=NAME picks one
	$(make_fuzzers)
	tests/fuzz/run.sh $(O)/fuzz $(FUZZ_SECONDS) $(or $(K),$(FUZZ_TARGETS))

test-fuzz: fuzz-packages ## the same short run of each fuzzer every time; needs no root
	$(make_fuzzers)
	tests/fuzz/run.sh $(O)/fuzz fixed $(or $(K),$(FUZZ_TARGETS))

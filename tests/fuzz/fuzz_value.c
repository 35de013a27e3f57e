/* Numbers, durations, sizes, lists of CPUs and names, against the C library and against themselves.
 */
#include "support.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/parse.h"
#include "base/text.h"

#define UNTOUCHED 0x5a5a5a5a5a5a5a5aULL

typedef int parser(const char *text, uint64_t *ret);

static bool parses(parser *parse, const char *text, uint64_t *ret)
{
	int err;

	*ret = UNTOUCHED;
	err = parse(text, ret);
	CHECK(err == 0 || ((err == -EINVAL || err == -ERANGE) && *ret == UNTOUCHED));
	return err == 0;
}

static bool reads_as(parser *parse, const char *format, uint64_t number, unsigned __int128 expected)
{
	uint64_t value;
	char text[64];

	snprintf(text, sizeof(text), format, number);
	return parses(parse, text, &value) ? value == expected : expected > UINT64_MAX;
}

static void check_spellings(uint64_t number)
{
	unsigned __int128 wide = number;

	CHECK(reads_as(parse_u64, "%" PRIu64, number, wide));
	CHECK(reads_as(parse_u64, "0x%" PRIX64, number, wide));
	CHECK(reads_as(parse_u64, "0o%" PRIo64, number, wide));
	CHECK(reads_as(parse_u64, "%" PRIu64 "000e-3", number, wide));
	CHECK(reads_as(parse_u64, "%" PRIu64 ".50e1", number, wide * 10 + 5));
	CHECK(reads_as(parse_duration, "%" PRIu64, number, wide * NS_PER_SECOND));
	CHECK(reads_as(parse_duration, "1m%" PRIu64 "ns", number, wide + 60 * NS_PER_SECOND));
	CHECK(reads_as(parse_size, "%" PRIu64 "KiB", number, wide * 1024));
	CHECK(reads_as(parse_size, "%" PRIu64 " M", number, wide * 1000000));
}

static void check_numbers(const char *text)
{
	double real = 0, reference = 0;
	bool is_real = parse_double(text, &real) == 0;
	uint64_t whole, other;
	char *end;

	if (is_real && !strchr(text, '_')) {
		reference = strtod(text, &end);
		CHECK(!*end && isfinite(real));
		CHECK(real == reference || nextafter(real, reference) == reference);
	}
	if (parses(parse_u64, text, &whole)) {
		CHECK(!is_real || real == (double)whole);
		CHECK(parses(parse_size, text, &other) && other == whole);
	}
	if (parses(parse_size, text, &other) && is_real)
		CHECK(real == (double)other);
	if (parses(parse_duration, text, &other) && is_real)
		CHECK(fabs(real * 1e9 - (double)other) <= 1 + real * 1e-6);
}

static void check_cpus(const char *text)
{
	_cleanup_(buf_done) struct buf written = {};
	struct cpus cpus, again;

	if (cpus_parse(text, &cpus) < 0)
		return;
	cpus_format(&cpus, &written);
	CHECK(cpus_parse(written.data ?: "", &again) == 0 && again.end == cpus.end);
	CHECK(memcmp(again.words, cpus.words, sizeof(cpus.words)) == 0);
}

static bool is_utf8(const char *text)
{
	json_auto_t *string = json_string(text);

	return string;
}

static void check_name(const char *text)
{
	size_t length = text_to_utf8(NULL, text);
	_cleanup_free_ char *valid = malloc(length + 1);
	char shown[24];

	CHECK(text_to_utf8(valid, text) == length && is_utf8(valid));
	CHECK(text_equal(valid, text) == is_utf8(text));
	CHECK(is_utf8(text_fit(shown, sizeof(shown), text, length % 32)));
	for (const char *at = text_printable(shown, sizeof(shown), text); *at; at++)
		CHECK((unsigned char)*at >= ' ' && *at != 0x7f);
	CHECK(is_utf8(shown));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_free_ char *text = text_of(data, size);

	check_spellings(choose(&(struct choices){ data, size }, 8));
	check_numbers(text);
	check_cpus(text);
	check_name(text);
	return 0;
}

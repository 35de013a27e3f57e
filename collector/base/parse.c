#include "base/parse.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/macros.h"

/* Far beyond every type, and small enough that sums of exponents cannot overflow. */
#define MAX_EXPONENT 1000000

/* digits x 10^exponent. Integers throughout, since a double would round 2^53 + 1 and 0.29s. */
struct decimal {
	uint64_t digits;
	int64_t exponent;
	bool full;    /* no further digit fits */
	bool rounded; /* one that did not fit was not 0 */
};

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static char to_lower(char c)
{
	return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_word(const char *text, const char *lower_case)
{
	for (; *text && to_lower(*text) == *lower_case; text++)
		lower_case++;
	return !*text && !*lower_case;
}

static const char *scan_digits(const char *text, bool fraction, struct decimal *number)
{
	for (; is_digit(*text); text += text[1] == '_' && is_digit(text[2]) ? 2 : 1) {
		unsigned int digit = *text - '0';

		number->full |= number->digits > (UINT64_MAX - digit) / 10;
		if (number->full) {
			number->rounded |= digit != 0;
			number->exponent += !fraction;
		} else {
			number->digits = number->digits * 10 + digit;
			number->exponent -= fraction;
		}
	}
	return text;
}

static const char *scan_exponent(const char *text, struct decimal *number)
{
	const char *next;
	int64_t value = 0;

	if (to_lower(*text) != 'e')
		return text;
	next = text + 1 + (text[1] == '+' || text[1] == '-');
	if (!is_digit(*next))
		return text;
	for (; is_digit(*next); next++)
		value = MIN(value * 10 + (*next - '0'), MAX_EXPONENT);
	number->exponent += text[1] == '-' ? -value : value;
	return next;
}

/* Returns what follows the number, or NULL if the text does not start with one. */
static const char *scan_decimal(const char *text, struct decimal *ret)
{
	*ret = (struct decimal){ 0 };
	if (!is_digit(text[*text == '.']))
		return NULL;
	text = scan_digits(text, false, ret);
	if (*text == '.')
		text = scan_digits(text + 1, true, ret);
	return scan_exponent(text, ret);
}

/* Stores number x unit, rounded down. Returns 1 if a fraction was lost. */
static int multiply(struct decimal number, uint64_t unit, uint64_t *ret)
{
	unsigned __int128 value = (unsigned __int128)number.digits * unit;

	if (number.full && number.exponent > 0)
		return -ERANGE;
	for (; number.exponent > 0 && value && value <= UINT64_MAX; number.exponent--)
		value *= 10;
	for (; number.exponent < 0 && value; number.exponent++) {
		number.rounded |= value % 10 != 0;
		value /= 10;
	}
	if (value > UINT64_MAX)
		return -ERANGE;
	*ret = (uint64_t)value;
	return number.rounded;
}

static int parse_in_base(const char *text, unsigned int base, uint64_t *ret)
{
	uint64_t value = 0;

	do {
		const char *digits = "0123456789abcdef";
		const char *digit = memchr(digits, to_lower(*text), base);

		if (!digit)
			return -EINVAL;
		if (value > UINT64_MAX / base)
			return -ERANGE;
		value = value * base + (digit - digits);
		text += text[1] == '_' && text[2] ? 2 : 1;
	} while (*text);
	*ret = value;
	return 0;
}

int parse_u64(const char *text, uint64_t *ret)
{
	struct decimal number;
	uint64_t value;
	int r;

	text += *text == '+';
	switch (text[0] == '0' ? to_lower(text[1]) : 0) {
	case 'x':
		return parse_in_base(text + 2, 16, ret);
	case 'o':
		return parse_in_base(text + 2, 8, ret);
	case 'b':
		return parse_in_base(text + 2, 2, ret);
	}
	text = scan_decimal(text, &number);
	if (!text || *text)
		return -EINVAL;
	r = multiply(number, 1, &value);
	if (r != 0)
		return r < 0 ? r : -EINVAL;
	*ret = value;
	return 0;
}

int parse_double(const char *text, double *ret)
{
	bool negative = *text == '-';
	struct decimal number;
	char plain[48];
	double value;

	text = scan_decimal(text + (negative || *text == '+'), &number);
	if (!text || *text)
		return -EINVAL;
	/* Without a decimal point, strtod() reads the same in every locale. */
	snprintf(plain, sizeof(plain), "%" PRIu64 "e%" PRId64, number.digits, number.exponent);
	value = strtod(plain, NULL);
	if (isinf(value) || (value == 0 && number.digits))
		return -ERANGE;
	*ret = negative && value != 0 ? -value : value;
	return 0;
}

int parse_bool(const char *text, bool *ret)
{
	static const char *const words[][2] = {
		{ "false", "true" }, { "no", "yes" }, { "off", "on" }, { "n", "y" }, { "0", "1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (is_word(text, words[i][0]) || is_word(text, words[i][1])) {
			*ret = is_word(text, words[i][1]);
			return 0;
		}
	}
	return -EINVAL;
}

/* Lower case only, since 1M is a month to some. Returns 0 for an unknown unit. */
static uint64_t time_unit_ns(const char *name, size_t length)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = {
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "\u00b5s", NS_PER_US },
		{ "\u03bcs", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_SECOND },
		{ "sec", NS_PER_SECOND },
		{ "m", 60 * NS_PER_SECOND },
		{ "min", 60 * NS_PER_SECOND },
		{ "h", 3600 * NS_PER_SECOND },
		{ "d", 86400 * NS_PER_SECOND },
		{ "w", 604800 * NS_PER_SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		if (strlen(units[i].name) == length && memcmp(units[i].name, name, length) == 0)
			return units[i].ns;
	return 0;
}

static const char *skip_inner_space(const char *text)
{
	return text + (text[0] == ' ' && text[1]);
}

int parse_duration(const char *text, uint64_t *ret)
{
	uint64_t total = 0, last_unit = UINT64_MAX;

	text += *text == '+';
	do {
		struct decimal number;
		uint64_t unit, part;
		size_t length;

		text = scan_decimal(text, &number);
		if (!text)
			return -EINVAL;
		text = skip_inner_space(text);
		length = strcspn(text, "0123456789. ");
		unit = !*text && last_unit == UINT64_MAX ? NS_PER_SECOND
							 : time_unit_ns(text, length);
		if (unit == 0 || unit >= last_unit)
			return -EINVAL;
		if (multiply(number, unit, &part) < 0 ||
		    __builtin_add_overflow(total, part, &total))
			return -ERANGE;
		last_unit = unit;
		text = skip_inner_space(text + length);
	} while (*text);
	*ret = total;
	return 0;
}

/* Returns 0 for an unknown unit. */
static uint64_t size_unit(const char *name)
{
	static const char prefixes[] = "kmgtp";
	const char *prefix = *name ? strchr(prefixes, to_lower(*name)) : NULL;
	bool binary = prefix && to_lower(name[1]) == 'i';
	uint64_t unit = 1;

	if (prefix) {
		for (const char *step = prefixes; step <= prefix; step++)
			unit *= binary ? 1024 : 1000;
		name += 1 + binary;
	}
	return !*name || is_word(name, "b") ? unit : 0;
}

int parse_size(const char *text, uint64_t *ret)
{
	struct decimal number;
	uint64_t unit, value;
	int r;

	if (parse_u64(text, ret) == 0)
		return 0;
	text = scan_decimal(text + (*text == '+'), &number);
	unit = text ? size_unit(skip_inner_space(text)) : 0;
	if (unit == 0)
		return -EINVAL;
	r = multiply(number, unit, &value);
	if (r < 0)
		return r;
	if (r > 0 && unit == 1)
		return -EINVAL;
	*ret = value;
	return 0;
}

#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/text.h"

static _Atomic enum log_level shown = LOG_LEVEL_INFO;

enum log_level log_set_level(enum log_level level)
{
	return atomic_exchange(&shown, level);
}

void log_write(enum log_level level, const char *format, ...)
{
	static const char *const prefixes[] = { "error: ", "warning: ", "", "debug: " };
	char message[2048], printable[sizeof(message)];
	int saved_errno = errno;
	va_list args;

	if (level > shown)
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	fprintf(stderr, "cgmeter: %s%s\n", prefixes[level],
		text_printable(printable, sizeof(printable), message));
	errno = saved_errno;
}

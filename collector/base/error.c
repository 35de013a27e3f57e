#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(struct error *error, const char *format, ...)
{
	struct error formatted; /* an argument may be the old text */
	va_list args;

	va_start(args, format);
	vsnprintf(formatted.text, sizeof(formatted.text), format, args);
	va_end(args);
	*error = formatted;
}

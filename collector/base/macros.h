/* Small helpers that every layer uses: cleanup attributes, ownership hand-over, array sizes. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX */
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define _printf_(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define _unused_ __attribute__((unused))

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)

/* Defines FUNCTIONp, for _cleanup_(FUNCTIONp) on a local of pointer type. */
#define DEFINE_CLEANUP(type, function)                     \
	static inline void function##p(typeof(type) *slot) \
	{                                                  \
		if (*slot)                                 \
			function(*slot);                   \
	}

/* Hands a value on and leaves nothing for the variable's cleanup function. */
#define TAKE(variable, nothing)                       \
	({                                            \
		typeof(variable) taken_ = (variable); \
		(variable) = (nothing);               \
		taken_;                               \
	})
#define TAKE_PTR(pointer) TAKE(pointer, NULL)
#define TAKE_FD(fd) TAKE(fd, -1)

static inline void freep(void *slot)
{
	free(*(void **)slot);
}

static inline void closep(int *fd)
{
	if (*fd >= 0)
		close(TAKE_FD(*fd));
}

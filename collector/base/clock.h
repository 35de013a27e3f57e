#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_SECOND 1000000000ULL
#define MS_PER_MINUTE 60000LL
#define MS_PER_HOUR 3600000LL

static inline uint64_t clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_monotonic_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

/* Unlike the monotonic clock, this one goes on while the machine is suspended. */
static inline int64_t clock_boot_ms(void)
{
	return (int64_t)(clock_read_ns(CLOCK_BOOTTIME) / NS_PER_MS);
}

static inline int64_t clock_wall_ms(void)
{
	return (int64_t)(clock_read_ns(CLOCK_REALTIME) / NS_PER_MS);
}

/* Of the wall clock, and a millisecond more: a timer runs on another clock and must not be early.
 */
static inline uint64_t clock_until_next_second_ns(void)
{
	return NS_PER_SECOND + NS_PER_MS - clock_read_ns(CLOCK_REALTIME) % NS_PER_SECOND;
}

static inline struct timespec clock_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = ns / NS_PER_SECOND, .tv_nsec = ns % NS_PER_SECOND };
}

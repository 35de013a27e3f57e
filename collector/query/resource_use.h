/* How near some units are to their limits, and their traffic. Each is NAN if it was not read. */
#pragma once

#include "query/sums.h"

struct resource_use {
	double working_set_bytes;
	double memory_limit_bytes; /* their own, or their pod's or slice's; NAN if none */
	double working_set_share;  /* of that limit */
	double throttled_share;	   /* of the periods of their CPU limits in which they ran */
	double received_bytes, sent_bytes;
	double network_rate; /* both, for each second */
};

struct resource_use resource_use_of(const struct sums *sums);

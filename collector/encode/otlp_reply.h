/* What an OTLP receiver answers. A body that is something else leaves the reply as it was. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct otlp_reply {
	uint64_t rejected; /* data points */
	char message[512];
};

void otlp_read_success(const char *body, size_t size, struct otlp_reply *reply);
void otlp_read_failure(const char *body, size_t size, struct otlp_reply *reply);

/* Profiles as the bodies of requests to Pyroscope's PusherService: a series for each unit. */
#pragma once

#include "encode/request.h"
#include "model/profile.h"

#define PYROSCOPE_PATH "/push.v1.PusherService/Push"

/* A request counts its series as its samples. Returns how many it lost for lack of memory. */
uint64_t pyroscope_encode(const struct profile *profile, const struct request_output *output);

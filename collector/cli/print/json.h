/* Answers as JSON. Each function returns a new value, or NULL if there is no memory. */
#pragma once

#include <jansson.h>

#include "query/triage.h"

json_t *number_or_null(double number);
/* An object with what every answer has: duration_seconds, since, until and unmeasured. */
json_t *coverage_to_json(const struct evidence *evidence, const struct blind_spots *spots);
json_t *diagnosis_to_json(const struct diagnosis *diagnosis);
/* Without its victims, which are printed one at a time. */
json_t *triage_to_json(const struct triage *triage);
/* Seconds since the epoch, which --since and --until take after an @. */
json_t *time_to_json(int64_t ms);
/* The keys read_bytes, written_bytes and devices. The usual may be NULL. */
json_t *disks_to_json(const struct unit_set *units, const struct frame *usual_frame);
json_t *resource_use_to_json(const struct unit_set *units);

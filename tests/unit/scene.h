/* Frames made by hand, and what the commands say of them. All is freed by scene_tear_down(). */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "query/triage.h"

/* 2026-12-29 03:00:00 UTC, which is the tests' zone. */
#define SCENE_START_MS 1798513200000LL

#define SCENE_TEST(name) cmocka_unit_test_setup_teardown(name, scene_set_up, scene_tear_down)
#define LIVE(frame) (&(struct evidence){ .sum = (frame) })
#define LABELS(...) scene_labels((const char *[]){ __VA_ARGS__, NULL })

int scene_set_up(void **state);
int scene_tear_down(void **state);

/* Names and values by turns. */
struct labels *scene_labels(const char *const *words);
/* A frame in which everything was measured. */
struct frame *scene_frame(double from_seconds, double seconds);
/* Takes over a reference. */
struct frame *scene_keep(struct frame *frame);
/* A unit that kept that many CPUs busy, without pressure. */
uint32_t scene_unit(struct frame *frame, struct labels *labels, double cpus);
/* The same for the container with that name outside Kubernetes. */
uint32_t scene_container(struct frame *frame, const char *name, double cpus);
void scene_usage(struct frame *frame, uint32_t unit, enum usage_figure figure, double value);
/* Waits of equal length. */
void scene_waits(struct frame *frame, struct wait_row row, double seconds, uint64_t count);
/* Waits of 10 ms for a neighbour, or for its own threads if the culprit is the victim. */
void scene_blame(struct frame *frame, uint32_t victim, int kind, uint32_t culprit,
		 struct labels *site, double seconds);
/* Waits for a CPU of `each` seconds, likewise. */
void scene_wait_for_cpu(struct frame *frame, uint32_t victim, uint32_t culprit, double seconds,
			double each);
/* A server that takes turns with its client, and for `hogged` seconds waits for a hog. */
struct frame *scene_server_frame(double from, double seconds, double hogged);
/* Requests to a disk, of which the longest took twice the mean. */
void scene_requests(struct frame *frame, uint32_t unit, const char *device, double count,
		    double each_seconds);
void scene_event(struct frame *frame, uint32_t unit, enum event_type type, double at_seconds);
/* Adds the slice to a past range, and returns that. Call it once the slice is filled. */
struct evidence *scene_add_slice(struct frame *slice);
/* Makes these the slices that lead up to the evidence. */
void scene_look_back(struct evidence *evidence, struct frame *const *earlier, size_t count);

const struct diagnosis *scene_diagnose(const struct evidence *evidence, const char *name);
/* The text of `why`, with each run of blanks and newlines as one blank. */
const char *scene_explain(const struct diagnosis *diagnosis);
/* Both of those in one. */
const char *scene_why(const struct evidence *evidence, const char *name);
/* One key of the JSON of `why`, compact and with single quotes. */
const char *scene_json(const struct evidence *evidence, const char *name, const char *key);
/* The name of the verdict's culprit, or "" without one. */
const char *scene_culprit(const struct diagnosis *diagnosis);

void assert_contains(const char *text, const char *part);
void assert_lacks(const char *text, const char *part);
void assert_starts_with(const char *text, const char *part);

/*
 * history_week fill DIR CONTAINERS MINUTES [LIFETIME]: puts made-up frames of a busy node, which
 * end now, through the history's writer, and prints what that took as JSON. Before the last hour,
 * which has a frame for each second, they come ten seconds at a time.
 * history_week read DIR MINUTES: prints the seconds that the readings of `why --since` take.
 *
 * In each second every container waits for a CPU behind itself, the system and up to twelve
 * neighbours, and for two of six types of lock with up to three holders and three stacks. A fifth
 * are throttled. All have usage and five counters. Each is replaced after about LIFETIME seconds,
 * or a day.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "history/writer.h"
#include "wait/kind.h"

#define TYPES 6
#define STACKS 600
#define EVENTS 5

struct node {
	unsigned int count;
	double lifetime_s;
	struct frame_unit *units;
	struct labels *types[TYPES], *stacks[STACKS], *events[EVENTS];
	int cpu, lock;
};

#define LABELS(...)                                       \
	labels_new((const struct label[]){ __VA_ARGS__ }, \
		   ARRAY_SIZE(((const struct label[]){ __VA_ARGS__ })))

/* From a third to three times as much. */
static uint64_t about(double typical)
{
	return (uint64_t)(typical * exp(2.2 * drand48() - 1.1));
}

/* The generator's low bits repeat so soon that two containers would get the same id. */
static void random_hex(char *out, size_t size)
{
	for (size_t i = 0; i + 1 < size; i++)
		out[i] = "0123456789abcdef"[(int)(16 * drand48())];
	out[size - 1] = '\0';
}

static void start_container(struct frame_unit *unit, unsigned int number)
{
	char container_id[65], uid[37], id[256], pod[64], image[128];

	random_hex(container_id, sizeof(container_id));
	random_hex(uid, sizeof(uid));
	snprintf(id, sizeof(id),
		 "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod%s.slice/"
		 "cri-containerd-%s.scope",
		 uid, container_id);
	snprintf(pod, sizeof(pod), "app%u-%.10s-%.5s", number, uid, container_id);
	snprintf(image, sizeof(image), "registry.example/shop/app%u:1.%u", number, number % 17);
	labels_unref(unit->labels);
	labels_unref(unit->info);
	*unit = (struct frame_unit){ frame_unit_key(id), UNIT_CONTAINER,
				     LABELS({ "id", id }, { "namespace", "shop" }, { "pod", pod },
					    { "container", "app" }, { "node", "bench" }),
				     LABELS({ "container_id", container_id }, { "pod_uid", uid },
					    { "image", image }, { "runtime", "containerd" },
					    { "qos", "burstable" }) };
}

static void make_node(struct node *node)
{
	static const char *const types[TYPES] = { "spinlock", "mutex",	  "rwsem:R",
						  "rwsem:W",  "rwlock:R", "rwlock:W" };
	static const char *const events[EVENTS] = { "cycles", "instructions", "page-faults",
						    "context-switches", "cpu-migrations" };

	node->cpu = wait_kind_find("cpu");
	node->lock = wait_kind_find("lock");
	node->units = calloc(node->count, sizeof(*node->units));
	for (unsigned int i = 0; i < node->count; i++)
		start_container(&node->units[i], i);
	for (int i = 0; i < TYPES; i++)
		node->types[i] = LABELS({ "type", types[i] });
	for (int i = 0; i < EVENTS; i++)
		node->events[i] = LABELS({ "event", events[i] });
	for (int i = 0; i < STACKS; i++) {
		char caller[32], stack[256];
		int length = snprintf(caller, sizeof(caller), "kernel_function_%d", i % 120);

		memcpy(stack, caller, length);
		for (int depth = 0; depth < 7; depth++)
			length += sprintf(stack + length, ";outer_function_%ld", lrand48() % 400);
		node->stacks[i] = LABELS({ "type", types[i % TYPES] }, { "caller", caller },
					 { "stack", stack });
	}
}

static void add_wait(struct frame *frame, struct wait_row row, enum cause cause, uint32_t culprit,
		     double ns)
{
	row.cause = cause;
	row.culprit = culprit == row.link.unit ? FRAME_NONE : culprit;
	row.ns = about(ns);
	if (row.site)
		row.span_ns = row.ns;
	frame_add_wait(frame, &row);
}

static void add_cpu_waits(const struct node *node, struct frame *frame, uint32_t unit, int seconds)
{
	struct wait_row row = { { unit }, node->cpu };
	double ns = 1e6 * (1 + unit % 7) * seconds;

	add_wait(frame, row, CAUSE_SELF, FRAME_NONE, ns);
	add_wait(frame, row, CAUSE_SYSTEM, FRAME_NONE, ns / 5);
	if (unit % 5 == 0)
		add_wait(frame, row, CAUSE_QUOTA, FRAME_NONE, 10 * ns);
	/* The large containers are everybody's neighbours. */
	for (int i = 0; i < 12; i++)
		add_wait(frame, row, CAUSE_NEIGHBOUR, (uint32_t)(pow(drand48(), 3) * node->count),
			 ns / (1 + i));
	row.max_ns = about(3e6);
	for (int i = 0; i < 4; i++)
		row.buckets[i] = about(seconds * 600.0 / (1 + i * i * i * i * i));
	add_wait(frame, row, CAUSE_UNKNOWN, FRAME_NONE, ns / 10);
}

static void add_lock_waits(const struct node *node, struct frame *frame, uint32_t unit, int seconds,
			   unsigned int type)
{
	struct wait_row row = { { unit }, node->lock, .site = node->types[type] };
	double ns = 5e4 * (1 + unit % 11) * seconds;

	if (type != 0) {
		add_wait(frame, row, CAUSE_SELF, FRAME_NONE, ns);
		for (int i = 0; i < 2; i++)
			add_wait(frame, row, CAUSE_NEIGHBOUR, lrand48() % node->count, ns / 4);
	}
	row.max_ns = about(1e5);
	row.buckets[0] = about(40.0 * seconds);
	row.buckets[1] = about(2.0 * seconds);
	add_wait(frame, row, CAUSE_UNKNOWN, FRAME_NONE, ns);
	for (int i = 0; i < 3; i++) {
		size_t stack = (unit * 7 + lrand48() % 12) % (STACKS / TYPES) * TYPES + type;
		struct site_row site = {
			{ unit },   node->lock,	   node->stacks[stack],	    about(ns / 6),
			about(3e4), 1 + drand48(), 10 * seconds * drand48()
		};

		frame_add_site(frame, &site);
	}
}

static void add_readings(const struct node *node, struct frame *frame, uint32_t unit)
{
	static const double counts[EVENTS] = { 1e10, 1e10, 2e4, 1e4, 300 };
	struct usage *usage = &frame->units.items[unit].usage;
	uint64_t cpu_ns = about(3e9);

	*usage = (struct usage){ (1U << USAGE_FIGURES) - 1,
				 { [USAGE_CPU_NS] = (int64_t)cpu_ns / 1000 * 1000,
				   [USAGE_CPU_PRESSURE_NS] = (int64_t)about(1e5) * 1000,
				   [USAGE_IO_PRESSURE_NS] = (int64_t)about(3e3) * 1000,
				   [USAGE_MEMORY_BYTES] = (int64_t)about(1e5) * 4096 } };
	usage->figures[USAGE_WORKING_SET_BYTES] = (int64_t)about(6e4) * 4096;
	usage->figures[USAGE_MEMORY_MAX_BYTES] = 1 << 30;
	usage->figures[USAGE_RECEIVED_BYTES] = (int64_t)about(1e7);
	usage->figures[USAGE_SENT_BYTES] = (int64_t)about(1e7);
	if (unit % 5 == 0) {
		usage->figures[USAGE_PERIODS] = (int64_t)about(100);
		usage->figures[USAGE_THROTTLED_PERIODS] = (int64_t)about(20);
		usage->figures[USAGE_THROTTLED_NS] = (int64_t)about(3e5) * 1000;
		usage->figures[USAGE_CPU_LIMIT_MILLI] = 500;
	}
	for (int i = 0; i < EVENTS; i++)
		frame_add_count(frame, &(struct count_row){ { unit },
							    node->events[i],
							    (double)about(counts[i]),
							    cpu_ns,
							    cpu_ns });
}

static struct frame *make_frame(struct node *node, int64_t start_ms, int seconds)
{
	struct frame *frame = frame_new();

	frame->start_ms = start_ms;
	frame->end_ms = start_ms + seconds * 1000LL;
	frame->duration_ns = seconds * NS_PER_SECOND;
	frame->lists_all_units = frame->end_ms % 10000 == 0;
	for (int kind = 0; kind < WAIT_KINDS; kind++)
		frame->kinds[kind].measured_ns = frame->duration_ns;
	if (frame->lists_all_units)
		frame->usage.measured_ns = frame->counters.measured_ns = 10 * NS_PER_SECOND;
	for (uint32_t i = 0; i < node->count; i++) {
		if (i > 0 && drand48() < seconds / node->lifetime_s)
			start_container(&node->units[i], i);
		if (frame_add_unit(frame, &node->units[i]) != i)
			errx(1, "%s is there twice", labels_get(node->units[i].labels, "id"));
	}
	for (uint32_t i = 0; i < node->count; i++) {
		add_cpu_waits(node, frame, i, seconds);
		add_lock_waits(node, frame, i, seconds, 0);
		add_lock_waits(node, frame, i, seconds, 1 + i % (TYPES - 1));
		if (frame->lists_all_units)
			add_readings(node, frame, i);
	}
	return frame;
}

static void fill(const char *dir, unsigned int containers, int64_t span_ms, double lifetime_s)
{
	struct history_writer *writer =
		history_writer_new(dir, (struct history_limits){ 256 << 20, 168 * MS_PER_HOUR });
	int64_t end_ms = clock_wall_ms() / 10000 * 10000;
	static struct node node;
	uint64_t cpu_ns = 0, largest = 0;

	node.count = containers;
	node.lifetime_s = lifetime_s;
	make_node(&node);
	for (int64_t at_ms = end_ms - span_ms; at_ms < end_ms;) {
		int seconds = at_ms < end_ms - MS_PER_HOUR - 10 * MS_PER_MINUTE ? 10 : 1;
		_cleanup_(frame_unrefp) struct frame *frame = make_frame(&node, at_ms, seconds);
		uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		int err = history_writer_add(writer, frame);

		if (err < 0)
			errx(1, "cannot write to %s: %s", dir, strerror(-err));
		if (at_ms >= end_ms - MS_PER_HOUR)
			cpu_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
		largest = MAX(largest, history_writer_stats(writer).store.size);
		at_ms = frame->end_ms;
	}
	printf("{\"pod\": \"%s\", ", labels_get(node.units[0].labels, "pod"));
	printf("\"largest\": %llu, \"cpu_share\": %g, \"end_ms\": %lld, \"oldest_ms\": {",
	       (unsigned long long)largest,
	       (double)cpu_ns / 1e6 / (double)MIN(span_ms, MS_PER_HOUR), (long long)end_ms);
	for (int tier = 0; tier < TIERS; tier++)
		printf("%s\"%s\": %lld", tier ? ", " : "", tiers[tier].name,
		       (long long)history_writer_stats(writer).store.oldest_ms[tier]);
	printf("}}\n");
	history_writer_free(writer);
}

static int add_slice(struct frame *slice, void *sum)
{
	return frame_add(sum, slice);
}

static void read_last(const char *dir, int64_t span_ms)
{
	struct frame *sum = frame_new(), *usual = frame_new();
	struct history_reader *reader;
	struct time_range range;
	struct error error;

	if (history_reader_open(dir, &reader, &error) < 0 ||
	    history_extent(reader, &range, &error) < 0)
		errx(1, "%s", error.text);
	range.since_ms = range.until_ms - span_ms;
	if (history_read(reader, range, span_ms / 40, add_slice, sum, &error) < 0 ||
	    history_read(reader,
			 (struct time_range){ range.since_ms - MS_PER_HOUR, range.since_ms },
			 INT64_MAX, add_slice, usual, &error) < 0)
		errx(1, "%s", error.text);
	printf("{\"seconds\": %g}\n", (double)sum->duration_ns / 1e9);
}

int main(int argc, char **argv)
{
	if ((argc == 5 || argc == 6) && strcmp(argv[1], "fill") == 0)
		fill(argv[2], strtoul(argv[3], NULL, 10),
		     strtoll(argv[4], NULL, 10) * MS_PER_MINUTE,
		     argc == 6 ? strtod(argv[5], NULL) : 86400);
	else if (argc == 4 && strcmp(argv[1], "read") == 0)
		read_last(argv[2], strtoll(argv[3], NULL, 10) * MS_PER_MINUTE);
	else
		errx(2, "usage: history_week fill DIR CONTAINERS MINUTES [LIFETIME] | read DIR "
			"MINUTES");
	return 0;
}

#include "base/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "base/file.h"

#define LIST_SIZE_MAX (CPUS_MAX * 5)

static int take_cpu(const char **text)
{
	unsigned long cpu;
	char *end;

	if (!isdigit((unsigned char)**text))
		return -EINVAL;
	cpu = strtoul(*text, &end, 10);
	*text = end;
	return cpu < CPUS_MAX ? (int)cpu : -EINVAL;
}

int cpus_parse(const char *text, struct cpus *ret)
{
	struct cpus cpus = {};

	while (*text && *text != '\n') {
		int first = take_cpu(&text), last = first;

		if (*text == '-') {
			text++;
			last = take_cpu(&text);
		}
		if (first < 0 || last < first)
			return -EINVAL;
		for (int cpu = first; cpu <= last; cpu++)
			cpus_add(&cpus, cpu);
		if (*text == ',')
			text++;
	}
	*ret = cpus;
	return 0;
}

int cpus_read(int dir_fd, const char *path, struct cpus *ret)
{
	char text[LIST_SIZE_MAX] = "";
	ssize_t length = file_read_small(dir_fd, path, text, sizeof(text));

	return length < 0 ? (int)length : cpus_parse(text, ret);
}

int cpus_read_node(const char *sys, const char *which, struct cpus *ret)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/devices/system/cpu/%s", sys, which);
	return cpus_read(AT_FDCWD, path, ret);
}

int cpus_socket(const char *sys, int cpu)
{
	char path[PATH_MAX];
	uint64_t socket;

	snprintf(path, sizeof(path), "%s/devices/system/cpu/cpu%d/topology/physical_package_id",
		 sys, cpu);
	return file_read_u64(AT_FDCWD, path, &socket) == 0 && socket <= INT_MAX ? (int)socket : -1;
}

int cpus_count(const struct cpus *cpus)
{
	int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(cpus->words); i++)
		count += __builtin_popcountll(cpus->words[i]);
	return count;
}

void cpus_format(const struct cpus *cpus, struct buf *out)
{
	const char *separator = "";

	cpus_for_each(cpu, cpus) {
		if (!cpus_has(cpus, cpu - 1)) {
			buf_printf(out, "%s%d", separator, cpu);
			separator = ",";
		} else if (!cpus_has(cpus, cpu + 1)) {
			buf_printf(out, "-%d", cpu);
		}
	}
}

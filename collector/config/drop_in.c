#include "config/drop_in.h"

#include <limits.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "config/values.h"

#define HOST_ROOT "/rootfs"

/* In the order of enum cadvisor_group, and then those of which no series exists here. */
static const char *const group_names[] = {
	"cpu",
	"memory",
	"disk",
	"diskIO",
	"network",
	"process",
	"pressure",
	"oom_event",
	"accelerator",
	"advtcp",
	"app",
	"cpu_topology",
	"cpuLoad",
	"cpuset",
	"hugetlb",
	"memory_numa",
	"percpu",
	"perf_event",
	"referenced_memory",
	"resctrl",
	"sched",
	"tcp",
	"udp",
};

static int read_group(struct reader *reader, const struct type *type, const char *text, void *value)
{
	for (size_t i = 0; i < ARRAY_SIZE(group_names); i++) {
		if (strcasecmp(text, group_names[i]) == 0) {
			*(uint32_t *)value = 1U << i;
			return 0;
		}
	}
	return value_choose(reader, type, text, group_names, 0);
}

const struct type cadvisor_groups_type = {
	.shape = SHAPE_LIST,
	.item =
		&(const struct type){
			.size = sizeof(uint32_t),
			.parse = read_group,
			.expected = "cpu, memory, disk, diskIO, network, process, pressure or "
				    "oom_event",
		},
};

/* An empty one clears the list. */
static int read_list(struct reader *reader, const char *flag, const char *key, const char *commas)
{
	struct yaml_node list = { .kind = NODE_LIST, .text = "" };
	char *rest = arena_copy(&reader->config->arena, commas);
	struct yaml_node *items =
		arena_array(&reader->config->arena, strlen(commas) / 2 + 1, sizeof(*items));

	if (!rest || !items)
		return error_no_memory(reader->error);
	for (char *word; (word = strsep(&rest, ", "));)
		if (*word)
			items[list.count++] = (struct yaml_node){ .kind = NODE_TEXT, .text = word };
	list.children = items;
	return schema_read_flag(reader, flag, key, list);
}

static int read_word(struct reader *reader, const char *flag, const char *key, const char *word)
{
	return schema_read_flag(reader, flag, key,
				(struct yaml_node){ .kind = NODE_TEXT, .text = word });
}

int drop_in_set_defaults(struct reader *reader)
{
	bool has_root = access(HOST_ROOT "/proc/self", F_OK) == 0;
	char host[HOST_NAME_MAX + 1] = "";
	const char *const rows[][2] = {
		{ "cadvisor.enabled", "true" },
		{ "cadvisor.container_labels", "*" },
		{ "listen", ":8080" },
		{ "interval", "1s" },
		{ "paths.root", has_root ? HOST_ROOT : NULL },
		{ "paths.proc", has_root ? HOST_ROOT "/proc" : NULL },
	};
	int err = 0;

	for (size_t i = 0; err >= 0 && i < ARRAY_SIZE(rows); i++)
		err = read_word(reader, "defaults", rows[i][0], rows[i][1]);
	/* A container's own host name changes whenever it is made anew. */
	if (err >= 0 && !getenv("NODE_NAME") &&
	    file_read_small(AT_FDCWD, HOST_ROOT "/etc/hostname", host, sizeof(host)) > 0)
		err = read_word(reader, HOST_ROOT "/etc/hostname", "node", host);
	return err;
}

static int read_listen(struct reader *reader, const struct cadvisor_flags *flags)
{
	const char *address = flags->listen_ip ?: "";
	char text[128];

	if (!flags->port && !flags->listen_ip)
		return 0;
	snprintf(text, sizeof(text), strchr(address, ':') ? "[%s]:%s" : "%s:%s", address,
		 flags->port ?: "8080");
	return read_word(reader, flags->port ? "--port" : "--listen_ip", "listen", text);
}

/* As in cAdvisor, --enable_metrics wins. */
static int read_groups(struct reader *reader, const struct cadvisor_flags *flags)
{
	struct cadvisor_group_list *disabled = &reader->config->cadvisor.disable_metrics;
	uint32_t enabled = 0;
	int err;

	if (!flags->enable_metrics || !*flags->enable_metrics)
		return flags->disable_metrics
			       ? read_list(reader, "--disable_metrics", "cadvisor.disable_metrics",
					   flags->disable_metrics)
			       : 0;
	err = read_list(reader, "--enable_metrics", "cadvisor.disable_metrics",
			flags->enable_metrics);
	if (err < 0 || disabled->count == 0)
		return err;
	for (size_t i = 0; i < disabled->count; i++)
		enabled |= disabled->items[i];
	disabled->items[0] = ~enabled;
	disabled->count = 1;
	return 0;
}

/* As in cAdvisor, the list counts only if not all labels are stored. */
static int read_labels(struct reader *reader, const struct cadvisor_flags *flags)
{
	bool stores_all = true;
	int err = 0;

	reader->origin = "--store_container_labels";
	if (flags->store_container_labels)
		err = bool_type.parse(reader, &bool_type, flags->store_container_labels,
				      &stores_all);
	if (err < 0 || stores_all)
		return err;
	return read_list(reader, "--whitelisted_container_labels", "cadvisor.container_labels",
			 flags->whitelisted_container_labels ?: "");
}

/* An empty one is cAdvisor's default. */
static int read_route(struct reader *reader, const char *flag, const char *path, char **ret)
{
	if (!path || !*path)
		return 0;
	if (*path != '/')
		return error_set(reader->error, -EINVAL, "%s: expected a path that starts with /",
				 flag);
	*ret = arena_copy(&reader->config->arena, path);
	return *ret ? 0 : error_no_memory(reader->error);
}

int drop_in_read_flags(struct reader *reader, const struct cadvisor_flags *flags)
{
	struct cadvisor_config *config = &reader->config->cadvisor;
	int err = read_listen(reader, flags);

	if (err >= 0)
		err = read_route(reader, "--prometheus_endpoint", flags->prometheus_endpoint,
				 &config->prometheus_endpoint);
	if (err >= 0)
		err = read_route(reader, "--url_base_prefix", flags->url_base_prefix,
				 &config->url_base_prefix);
	if (err >= 0)
		err = read_word(reader, "--housekeeping_interval", "interval",
				flags->housekeeping_interval);
	if (err >= 0)
		err = read_word(reader, "--docker_only", "cadvisor.containers_only",
				flags->docker_only);
	if (err >= 0)
		err = read_groups(reader, flags);
	return err < 0 ? err : read_labels(reader, flags);
}

/* Every key, with its type and default. Each has a line in docs/configuration.md. */
#include "base/clock.h"
#include "config/drop_in.h"
#include "config/kubernetes.h"
#include "config/push.h"
#include "config/values.h"

#define NS_PER_HOUR (3600 * NS_PER_SECOND)
#define MAX_PUSHES 16

/* A row for the field of the same name, in the struct that OWNER names. */
#define KEY(field, ...)                                     \
	{                                                   \
#field, offsetof(OWNER, field), __VA_ARGS__ \
	}
/* A duration's field ends in _ns. */
#define KEY_NS(field, ...)                                       \
	{                                                        \
#field, offsetof(OWNER, field##_ns), __VA_ARGS__ \
	}
#define SECTION(rows, ...) \
	(&(const struct type){ .shape = SHAPE_SECTION, .keys = (rows), __VA_ARGS__ })
#define LIST(of, ...) (&(const struct type){ .shape = SHAPE_LIST, .item = (of), __VA_ARGS__ })
#define NUMBER(c_type) (&(const struct type){ .size = sizeof(c_type) })
#define MEMBER(type, field) typeof(((type *)NULL)->field)

static const struct type interval_type =
	BOUNDED_TYPE(uint64_t, value_duration, 50 * NS_PER_MS, NS_PER_HOUR,
		     "a duration from 50ms to 1h, such as 10s or 1m30s");
static const struct type timeout_type = BOUNDED_TYPE(
	uint64_t, value_duration, NS_PER_MS, NS_PER_HOUR, "a duration from 1ms to 1h, such as 10s");
static const struct type max_age_type =
	BOUNDED_TYPE(uint64_t, value_duration, NS_PER_MS, NS_PER_HOUR * 24 * 365,
		     "a duration from 1ms to 365d, such as 1h");
static const struct type max_size_type = BOUNDED_TYPE(uint64_t, value_size, 64 << 10, 1ULL << 40,
						      "a size from 64KiB to 1TiB, such as 256MiB");
static const struct type history_size_type = BOUNDED_TYPE(
	uint64_t, value_size, 1 << 20, 1ULL << 40, "a size from 1MiB to 1TiB, such as 256MiB");
static const struct type map_entries_type =
	BOUNDED_TYPE(uint32_t, value_u32, 1, 4194304, "a whole number from 1 to 4194304");
static const struct type frequency_type =
	BOUNDED_TYPE(uint32_t, value_u32, 1, 1000, "a whole number from 1 to 1000");

/* clang-format off */
#define OWNER MEMBER(struct config, paths)
static const struct key paths_keys[] = {
	KEY(proc, &path_type, "/proc"),
	KEY(sys, &path_type, "/sys"),
	KEY(cgroup, &path_type),
	KEY(root, &path_type, "/"),
	{ 0 },
};
#undef OWNER

#define OWNER MEMBER(struct config, cpus)
static const struct key cpus_keys[] = {
	KEY(exclude, &cpu_list_type),
	KEY(exclude_isolated, &bool_type, "true"),
	{ 0 },
};
#undef OWNER

#define OWNER struct access_config
static const struct key access_keys[] = {
	KEY(metrics_from, &networks_type, "[0.0.0.0/0, '::/0']"),
	KEY(metrics_token_file, &path_type),
	KEY(snapshots_from, &networks_type),
	{ 0 },
};
#undef OWNER

#define OWNER struct filter_config
static const struct key cgroups_keys[] = {
	KEY(include, &cgroup_globs_type),
	KEY(exclude, &cgroup_globs_type),
	{ 0 },
};

static const struct key namespaces_keys[] = {
	KEY(include, &text_list_type, "['*']"),
	KEY(exclude, &text_list_type),
	{ 0 },
};
#undef OWNER

#define OWNER struct kubernetes_config
static const struct key kubernetes_keys[] = {
	KEY(enabled, &kubernetes_enabled_type, "auto"),
	KEY(pod_labels, LIST(&kubernetes_pod_label_type, .max = CONFIG_POD_LABELS_MAX)),
	KEY(api_url, &url_type),
	KEY(token_file, &path_type),
	KEY(ca_file, &path_type),
	{ 0 },
};
#undef OWNER

#define OWNER MEMBER(struct config, metrics)
static const struct key metrics_keys[] = {
	KEY(drop, &text_list_type),
	{ 0 },
};
#undef OWNER

#define OWNER MEMBER(struct config, usage)
static const struct key usage_keys[] = {
	KEY(enabled, &bool_type, "true"),
	{ 0 },
};
#undef OWNER

#define OWNER struct rule_match
static const struct key match_keys[] = {
	KEY(namespace, &glob_type),
	KEY(pod, &glob_type),
	KEY(container, &glob_type),
	KEY(cgroup, &cgroup_glob_type),
	KEY(labels, &glob_map_type),
	{ 0 },
};
#undef OWNER

#define OWNER struct counter_rule
static const struct key rule_keys[] = {
	KEY(match, SECTION(match_keys)),
	KEY(presets, &preset_names_type),
	KEY(groups, &groups_type),
	{ 0 },
};
static const struct type rule_type = {
	.shape = SHAPE_SECTION, .size = sizeof(OWNER), .keys = rule_keys, .check = value_check_rule,
};
#undef OWNER

#define OWNER struct custom_event
static const struct key custom_event_keys[] = {
	KEY(name, &text_type),
	KEY(type, NUMBER(MEMBER(OWNER, type))),
	KEY(config, NUMBER(MEMBER(OWNER, config))),
	{ 0 },
};
static const struct type custom_event_type = {
	.shape = SHAPE_SECTION, .size = sizeof(OWNER), .keys = custom_event_keys,
};
#undef OWNER

/* A pair is one group, so that its ratio is exact even while the PMU is shared. */
static const char built_in_presets[] =
	"ipc: [[cycles, instructions]]\n"
	"cache: [[cache-references, cache-misses]]\n"
	"branch: [[branches, branch-misses]]\n"
	"tlb: [[dTLB-loads, dTLB-load-misses], [iTLB-load-misses]]\n";

#define OWNER struct counters_config
static const struct key counters_keys[] = {
	KEY(enabled, &bool_type, "true"),
	KEY(engine, &engine_type, "auto"),
	KEY(per_cpu, &bool_type, "false"),
	KEY(map_entries, &map_entries_type),
	KEY(cpu_budget, &share_type, "2%"),
	KEY(groups, &groups_type,
	    "[[cycles, instructions], [page-faults, context-switches, cpu-migrations]]"),
	KEY(uncore, &groups_type),
	KEY(presets, &presets_type, built_in_presets), /* before the keys that name presets */
	KEY(rules, LIST(&rule_type)),
	KEY(allowed_presets, &preset_names_type),
	KEY(from_cadvisor, &bool_type, .internal = true),
	KEY(custom_core, LIST(&custom_event_type), .internal = true),
	KEY(custom_uncore, LIST(&custom_event_type), .internal = true),
	{ 0 },
};
#undef OWNER

#define OWNER struct cadvisor_config
static const struct key cadvisor_keys[] = {
	KEY(enabled, &bool_type, "false"),
	KEY(containers_only, &bool_type, "false"),
	KEY(container_labels, &text_list_type),
	KEY(disable_metrics, &cadvisor_groups_type),
	{ 0 },
};
#undef OWNER

#define OWNER struct wait_config
static const struct key wait_keys[] = {
	KEY(enabled, &bool_type, "true"),
	KEY(map_entries, &map_entries_type, "10240"),
	KEY(cpu_budget, &share_type, "2%"),
	{ 0 },
};
#undef OWNER

#define WAIT_SECTION(name) KEY(name, SECTION(wait_keys, .shorthand = "enabled")),

#define OWNER MEMBER(struct config, profile)
static const struct key profile_keys[] = {
	KEY(enabled, &bool_type, "false"),
	KEY(frequency, &frequency_type, "19"),
	KEY(off_cpu, &bool_type, "false"),
	{ 0 },
};
#undef OWNER

#define OWNER MEMBER(struct push_config, basic_auth)
static const struct key basic_auth_keys[] = {
	KEY(username, &text_type),
	KEY(password_file, &path_type),
	{ 0 },
};
#undef OWNER

#define OWNER struct sigv4_config
static const struct key sigv4_keys[] = {
	KEY(enabled, &bool_type),
	KEY(region, &aws_name_type),
	KEY(service, &aws_name_type, "aps"),
	KEY(access_key_id, &text_type),
	KEY(secret_access_key_file, &path_type),
	KEY(session_token_file, &path_type),
	{ 0 },
};
#undef OWNER

#define OWNER struct tls_config
static const struct key tls_keys[] = {
	KEY(ca_file, &path_type),
	KEY(cert_file, &path_type),
	KEY(key_file, &path_type),
	KEY(insecure_skip_verify, &bool_type, "false"),
	{ 0 },
};
#undef OWNER

#define OWNER struct push_config
static const struct key push_keys[] = {
	KEY(url, &url_type),
	KEY(protocol, &protocol_type),
	KEY_NS(timeout, &timeout_type),
	KEY(headers, &headers_type),
	KEY(bearer_token_file, &path_type),
	KEY(basic_auth, SECTION(basic_auth_keys, .check = push_check_basic_auth)),
	KEY(sigv4, SECTION(sigv4_keys, .shorthand = "enabled", .check = push_check_sigv4)),
	KEY(tls, SECTION(tls_keys, .check = push_check_tls)),
	{ 0 },
};
const struct type push_type = {
	.shape = SHAPE_SECTION, .size = sizeof(OWNER), .keys = push_keys, .shorthand = "url",
	.check = push_check_entry,
};
#undef OWNER

#define OWNER MEMBER(struct config, spool)
static const struct key spool_keys[] = {
	KEY(dir, &path_or_off_type, "/var/lib/cgmeter"),
	KEY(max_size, &max_size_type, "256MiB"),
	KEY_NS(max_age, &max_age_type, "365d"),
	{ 0 },
};
#undef OWNER

#define OWNER MEMBER(struct config, history)
static const struct key history_keys[] = {
	KEY(enabled, &bool_type, "true"),
	KEY(dir, &path_type),
	KEY(max_size, &history_size_type, "256MiB"),
	KEY_NS(max_age, &max_age_type, "7d"),
	{ 0 },
};
#undef OWNER

#define OWNER struct config
static const struct key config_keys[] = {
	KEY_NS(interval, &interval_type, "10s"),
	KEY(listen, &listen_type, "127.0.0.1:9746"),
	KEY(access, SECTION(access_keys)),
	KEY(node, &text_type),
	KEY(labels, &labels_type),
	KEY(paths, SECTION(paths_keys)),
	KEY(cpus, SECTION(cpus_keys)),
	KEY(cgroups, SECTION(cgroups_keys)),
	KEY(namespaces, SECTION(namespaces_keys)),
	KEY(kubernetes, SECTION(kubernetes_keys, .shorthand = "enabled", .check = kubernetes_check)),
	KEY(metrics, SECTION(metrics_keys)),
	KEY(usage, SECTION(usage_keys, .shorthand = "enabled")),
	KEY(counters, SECTION(counters_keys, .shorthand = "enabled")),
	KEY(cadvisor, SECTION(cadvisor_keys, .shorthand = "enabled")),
	FOR_EACH_WAIT_KIND(WAIT_SECTION)
	KEY(profile, SECTION(profile_keys, .shorthand = "enabled")),
	KEY(stats, &bool_type, "false"),
	KEY(push, LIST(&push_type, .max = MAX_PUSHES, .check = push_check_list)),
	KEY(spool, SECTION(spool_keys, .shorthand = "dir")),
	KEY(history, SECTION(history_keys, .shorthand = "enabled")),
	KEY(textfile, &textfile_type),
	{ 0 },
};
#undef OWNER
/* clang-format on */

const struct type config_type = { .shape = SHAPE_SECTION, .keys = config_keys };

/* The configuration: file and flags as one checked struct that never changes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/network.h"
#include "config/outline.h"
#include "config/wait_kinds.h"

struct string_list {
	char **items;
	size_t count;
};

struct pair {
	char *name;
	char *value;
};

/* Sorted by name. No value is empty. */
struct pair_list {
	struct pair *items;
	size_t count;
};

/* Groups of event names, as the user spelled them. A group is scheduled as one. */
struct group_list {
	struct string_list *items;
	size_t count;
};

struct preset {
	char *name;
	struct group_list groups;
};

struct preset_list {
	struct preset *items;
	size_t count;
};

/* Globs, all of which must match. NULL matches anything. */
struct rule_match {
	char *namespace;
	char *pod;
	char *container;
	char *cgroup;
	struct pair_list labels;
};

struct counter_rule {
	struct rule_match match;
	struct string_list presets; /* each is known to exist */
	struct group_list groups;
};

struct rule_list {
	struct counter_rule *items;
	size_t count;
};

/* An event of cAdvisor's file that is given by its numbers. */
struct custom_event {
	char *name;
	uint32_t type;
	uint64_t config[3];
};

struct custom_event_list {
	struct custom_event *items;
	size_t count;
};

enum counter_engine {
	ENGINE_AUTO,
	ENGINE_SHARED,
	ENGINE_CGROUP,
};

struct counters_config {
	bool enabled;
	enum counter_engine engine;
	bool per_cpu;
	uint32_t map_entries; /* of the shared engine's tables; 0: to suit the node */
	double cpu_budget;    /* of the shared engine, as in struct wait_config */
	struct group_list groups;
	struct group_list uncore;
	struct preset_list presets; /* the built-in ones and the user's */
	struct rule_list rules;
	struct string_list allowed_presets; /* those that a pod's annotation may ask for */
	/* With --perf_events_config: groups and uncore are that file's, and so are these. */
	bool from_cadvisor;
	struct custom_event_list custom_core;
	struct custom_event_list custom_uncore;
};

enum push_protocol {
	PROTOCOL_REMOTE_WRITE,
	PROTOCOL_OTLP,
	PROTOCOL_PYROSCOPE,
};

struct tls_config {
	char *ca_file;
	char *cert_file;
	char *key_file;
	bool insecure_skip_verify;
};

/* What is NULL comes from the URL or the environment. */
struct sigv4_config {
	bool enabled;
	char *region;
	char *service;
	char *access_key_id;
	char *secret_access_key_file; /* given if and only if the key's id is */
	char *session_token_file;
};

struct push_config {
	char *url; /* http or https; NULL only with PROTOCOL_OTLP */
	enum push_protocol protocol;
	uint64_t timeout_ns; /* 0: not given; the sink takes an OTEL_* variable, or 10 s */
	struct pair_list headers;
	char *bearer_token_file;
	struct {
		char *username;
		char *password_file;
	} basic_auth;
	struct sigv4_config sigv4;
	struct tls_config tls;
};

struct push_list {
	struct push_config *items;
	size_t count;
};

struct filter_config {
	struct string_list include;
	struct string_list exclude;
};

enum kubernetes_use {
	KUBERNETES_AUTO, /* in a pod, or if there is an api_url */
	KUBERNETES_ON,
	KUBERNETES_OFF,
};

struct kubernetes_config {
	enum kubernetes_use enabled;
	struct string_list pod_labels;
	/* NULL: those of the pod that the agent runs in. */
	char *api_url;
	char *token_file;
	char *ca_file;
};

struct network_list {
	struct network *items;
	size_t count;
};

/* Who may read what from the listener, besides clients on the node itself. */
struct access_config {
	struct network_list metrics_from;
	char *metrics_token_file;
	struct network_list snapshots_from;
};

struct wait_config {
	bool enabled;
	uint32_t map_entries;
	double cpu_budget; /* a share of the CPUs, as in source/cpu_budget.h; 0: no limit */
};

/* The sets of series that cAdvisor's --disable_metrics names. */
enum cadvisor_group {
	CADVISOR_CPU = 1 << 0,
	CADVISOR_MEMORY = 1 << 1,
	CADVISOR_DISK = 1 << 2,
	CADVISOR_DISK_IO = 1 << 3,
	CADVISOR_NETWORK = 1 << 4,
	CADVISOR_PROCESS = 1 << 5,
	CADVISOR_PRESSURE = 1 << 6,
	CADVISOR_OOM_EVENT = 1 << 7,
	CADVISOR_ALL_GROUPS = (1 << 8) - 1,
};

struct cadvisor_group_list {
	uint32_t *items;
	size_t count;
};

struct cadvisor_config {
	bool enabled;
	bool containers_only;
	struct string_list container_labels; /* globs */
	struct cadvisor_group_list disable_metrics;
	char *prometheus_endpoint, *url_base_prefix; /* from its flags only; NULL if not given */
};

#define WAIT_CONFIG_FIELD(name) struct wait_config name;

struct config {
	uint64_t interval_ns;
	char *listen; /* HOST:PORT, [HOST]:PORT or :PORT; NULL for off */
	struct access_config access;
	char *node;
	struct pair_list labels;
	struct {
		char *proc;   /* /proc */
		char *sys;    /* /sys */
		char *cgroup; /* NULL: wherever the mount table says */
		char *root;   /* where the node's /var and /run are: / */
	} paths;
	struct {
		struct string_list exclude; /* each is a list that cpus_parse() takes */
		bool exclude_isolated;
	} cpus;
	struct filter_config cgroups;
	struct filter_config namespaces;
	struct kubernetes_config kubernetes;
	struct {
		struct string_list drop;
	} metrics;
	struct {
		bool enabled;
	} usage;
	struct counters_config counters;
	struct cadvisor_config cadvisor;
	union {
		struct wait_config waits[WAIT_KINDS];
		struct {
			FOR_EACH_WAIT_KIND(WAIT_CONFIG_FIELD)
		};
	};
	struct profile_config {
		bool enabled, off_cpu;
		uint32_t frequency;
	} profile;
	bool stats;
	struct push_list push;
	struct {
		char *dir; /* NULL: queue in memory only */
		uint64_t max_size;
		uint64_t max_age_ns;
	} spool;
	struct {
		bool enabled;
		char *dir; /* NULL: see history_dir() */
		uint64_t max_size;
		uint64_t max_age_ns;
	} history;
	char *textfile; /* NULL: none */
	bool from_pipe; /* a file was a pipe, which reads as empty a second time: do not reload */
	struct outline outline; /* of the file, if there is one */
	struct arena arena;	/* owns every string and list above */
};

/* Fails for what no machine could take as an event's name, with the cause. */
typedef int event_check_fn(const char *name, bool uncore, struct error *error);

/* Those of cAdvisor, under its names. */
struct cadvisor_flags {
	bool are_given;
	const char *port, *listen_ip, *housekeeping_interval, *docker_only;
	const char *disable_metrics, *enable_metrics;
	const char *store_container_labels, *whitelisted_container_labels;
	const char *prometheus_endpoint, *url_base_prefix;
};

/* The command line's words, unchecked. They win over the file. NULL: not given. */
struct config_flags {
	const char *file;
	const char *perf_events_config;
	const char *interval;
	const char *listen;
	const char *map_entries;
	const char *stats;
	const char *const *push; /* ends with NULL */
	struct cadvisor_flags cadvisor;
	event_check_fn *check_event; /* NULL: any name will do */
};

/* On a mistake the error names the file and line, or the flag. */
int config_load(const struct config_flags *flags, struct config **ret, struct error *error);
void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free)

/* NULL if there is no such preset. */
const struct preset *config_find_preset(const struct config *config, const char *name);

/*
 * Whether both have the same settings under a key such as "push" or "locks.map_entries".
 * "counters" includes what came from cAdvisor's file. A key that does not exist is never the same.
 */
bool config_same(const struct config *a, const struct config *b, const char *key);
bool config_same_push(const struct push_config *a, const struct push_config *b);

#include "cli/cadvisor_flags.h"

#include <errno.h>
#include <string.h>

#include "base/buf.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/text.h"

#define FIELD(name) offsetof(struct cadvisor_flags, name)
#define IGNORED (-1)

/* As in Go, a flag has one dash or two, and a switch takes a value only after an equals sign. */
static const struct flag {
	const char *name;
	ptrdiff_t field;
	bool is_switch;
} known[] = {
	{ "port", FIELD(port) },
	{ "listen_ip", FIELD(listen_ip) },
	{ "housekeeping_interval", FIELD(housekeeping_interval) },
	{ "docker_only", FIELD(docker_only), true },
	{ "disable_metrics", FIELD(disable_metrics) },
	{ "enable_metrics", FIELD(enable_metrics) },
	{ "store_container_labels", FIELD(store_container_labels), true },
	{ "whitelisted_container_labels", FIELD(whitelisted_container_labels) },
	{ "prometheus_endpoint", FIELD(prometheus_endpoint) },
	{ "url_base_prefix", FIELD(url_base_prefix) },
	{ "add_dir_header", IGNORED, true },
	{ "allow_dynamic_housekeeping", IGNORED, true },
	{ "alsologtostderr", IGNORED, true },
	{ "application_metrics_count_limit", IGNORED },
	{ "boot_id_file", IGNORED },
	{ "bq_account", IGNORED },
	{ "bq_credentials_file", IGNORED },
	{ "bq_id", IGNORED },
	{ "bq_project_id", IGNORED },
	{ "bq_secret", IGNORED },
	{ "collector_cert", IGNORED },
	{ "collector_key", IGNORED },
	{ "container_hints", IGNORED },
	{ "containerd", IGNORED },
	{ "containerd-namespace", IGNORED },
	{ "containerd_env_metadata_whitelist", IGNORED },
	{ "crio_client_timeout", IGNORED },
	{ "disable_root_cgroup_stats", IGNORED, true },
	{ "docker", IGNORED },
	{ "docker-tls", IGNORED, true },
	{ "docker-tls-ca", IGNORED },
	{ "docker-tls-cert", IGNORED },
	{ "docker-tls-key", IGNORED },
	{ "docker_env_metadata_whitelist", IGNORED },
	{ "docker_root", IGNORED },
	{ "enable_load_reader", IGNORED, true },
	{ "env_metadata_whitelist", IGNORED },
	{ "event_storage_age_limit", IGNORED },
	{ "event_storage_event_limit", IGNORED },
	{ "global_housekeeping_interval", IGNORED },
	{ "log_backtrace_at", IGNORED },
	{ "log_cadvisor_usage", IGNORED, true },
	{ "log_dir", IGNORED },
	{ "log_file", IGNORED },
	{ "log_file_max_size", IGNORED },
	{ "logtostderr", IGNORED, true },
	{ "machine_id_file", IGNORED },
	{ "max_housekeeping_interval", IGNORED },
	{ "max_procs", IGNORED },
	{ "mesos_agent", IGNORED },
	{ "mesos_agent_timeout", IGNORED },
	{ "one_output", IGNORED, true },
	{ "podman", IGNORED },
	{ "profiling", IGNORED, true },
	{ "raw_cgroup_prefix_whitelist", IGNORED },
	{ "referenced_reset_interval", IGNORED },
	{ "resctrl_interval", IGNORED },
	{ "skip_headers", IGNORED, true },
	{ "skip_log_headers", IGNORED, true },
	{ "stderrthreshold", IGNORED },
	{ "storage_driver", IGNORED },
	{ "storage_driver_buffer_duration", IGNORED },
	{ "storage_driver_db", IGNORED },
	{ "storage_driver_es_enable_sniffer", IGNORED, true },
	{ "storage_driver_es_host", IGNORED },
	{ "storage_driver_es_index", IGNORED },
	{ "storage_driver_es_type", IGNORED },
	{ "storage_driver_host", IGNORED },
	{ "storage_driver_influxdb_retention_policy", IGNORED },
	{ "storage_driver_kafka_broker_list", IGNORED },
	{ "storage_driver_kafka_ssl_ca", IGNORED },
	{ "storage_driver_kafka_ssl_cert", IGNORED },
	{ "storage_driver_kafka_ssl_key", IGNORED },
	{ "storage_driver_kafka_ssl_verify", IGNORED, true },
	{ "storage_driver_kafka_topic", IGNORED },
	{ "storage_driver_password", IGNORED },
	{ "storage_driver_secure", IGNORED, true },
	{ "storage_driver_table", IGNORED },
	{ "storage_driver_user", IGNORED },
	{ "storage_duration", IGNORED },
	{ "update_machine_info_interval", IGNORED },
	{ "v", IGNORED },
	{ "vmodule", IGNORED },
};

/* A bare -v is our own flag. After a command but `run`, a number is the start of a unit's id. */
static bool has_log_level(char *const *argv, int at)
{
	uint64_t level;

	return (argv[1][0] == '-' || text_equal(argv[1], "run")) && argv[at + 1] &&
	       parse_u64(argv[at + 1], &level) == 0;
}

/* Go also takes the first letter of true and false. */
static const char *switch_value(const char *value)
{
	if (!value || strcasecmp(value, "t") == 0)
		return "true";
	return strcasecmp(value, "f") == 0 ? "false" : value;
}

/* Sets *ret_value if the word has one. */
static const struct flag *find_flag(char *const *argv, int at, const char **ret_value)
{
	const char *name = text_after(argv[at], "--") ?: text_after(argv[at], "-");

	for (size_t i = 0; name && i < ARRAY_SIZE(known); i++) {
		const char *rest = text_after(name, known[i].name);

		if (!rest || (*rest && *rest != '='))
			continue;
		if (text_equal(name, "v") && !has_log_level(argv, at))
			continue;
		*ret_value = *rest ? rest + 1 : NULL;
		return &known[i];
	}
	return NULL;
}

int cadvisor_flags_take(int *argc, char **argv, struct cadvisor_flags *ret, struct error *error)
{
	_cleanup_(buf_done) struct buf ignored = {};
	bool is_named[ARRAY_SIZE(known)] = {};
	int kept = 1;

	ret->are_given = text_equal(getenv("CGMETER_AS_CADVISOR"), "1");
	for (int at = 1; at < *argc; at++) {
		const char *value;
		const struct flag *flag = find_flag(argv, at, &value);

		if (!flag) {
			argv[kept++] = argv[at];
			continue;
		}
		value = flag->is_switch ? switch_value(value) : value ?: argv[++at];
		if (!value)
			return error_set(error, -EINVAL, "--%s needs a value", flag->name);
		ret->are_given = true;
		if (flag->field != IGNORED)
			*(const char **)((char *)ret + flag->field) = value;
		else if (!TAKE(is_named[flag - known], true))
			buf_printf(&ignored, "%s--%s", ignored.size ? ", " : "", flag->name);
	}
	*argc = kept;
	argv[kept] = NULL;
	if (ignored.size)
		log_warning("these flags of cAdvisor have no meaning here: %s", ignored.data);
	return 0;
}

/* docs/configuration.md against the code. Runs from the top of the source tree. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "config/schema.h"
#include "config_helpers.h"

static struct buf page, metrics_page;

static int set_up(void **state)
{
	return file_read_all(AT_FDCWD, "docs/configuration.md", 1 << 20, &page)
		       ?: file_read_all(AT_FDCWD, "docs/metrics.md", 1 << 20, &metrics_page) ?: scratch_enter(state);
}

static int tear_down(void **state)
{
	buf_done(&page);
	buf_done(&metrics_page);
	return scratch_leave(state);
}

static void assert_documented(const struct type *section, const char *prefix)
{
	for (const struct key *key = section->keys; key->name; key++) {
		bool is_list = key->type->shape == SHAPE_LIST;
		const struct type *type = is_list ? key->type->item : key->type;
		char text[256];

		if (key->internal)
			continue;
		if (type->shape == SHAPE_SECTION) {
			snprintf(text, sizeof(text), "%s%s%s.", prefix, key->name,
				 is_list ? "[]" : "");
			assert_documented(type, text);
			continue;
		}
		snprintf(text, sizeof(text), "\n| `%s%s` | ", prefix, key->name);
		if (key->fallback && !type->item && !is_list)
			snprintf(strchr(text, '\0'), 64, "`%s`", key->fallback);
		if (!strstr(page.data, text))
			fail_msg("docs/configuration.md lacks the row%s", text);
	}
}

CONFIG_TEST(every_key_has_a_row_with_its_default)
{
	assert_documented(&config_type, "");
}

CONFIG_TEST(the_example_means_what_it_says)
{
	const char *start = strchr(strstr(page.data, "```yaml"), '\n');
	const struct config *config;
	const struct push_config *push;

	write_bytes("c.yaml", start, strstr(start, "```") - start);
	config = load_flags(FLAGS(.file = "./c.yaml"));
	push = config->push.items;
	assert_int_equal(config->interval_ns, 15 * NS_PER_SECOND);
	assert_pairs(&config->labels, "cluster=prod");
	assert_string_equal(config->paths.proc, "/host/proc");
	assert_list(&config->namespaces.exclude, "kube-system");
	assert_list(&config->metrics.drop, "*_bucket");
	assert_groups(&config_find_preset(config, "stalls")->groups,
		      "cycles cpu/event=0xa3,umask=0x14,cmask=20,name=mem_stalls/");
	assert_string_equal(config->counters.rules.items->match.namespace, "shop");
	assert_groups(&config->counters.rules.items->groups, "branches branch-misses");
	assert_list(&config->counters.allowed_presets, "cache");
	assert_int_equal(config->push.count, 2);
	assert_int_equal(push[0].timeout_ns, 30 * NS_PER_SECOND);
	assert_pairs(&push[0].headers, "X-Scope-OrgID=team-a");
	assert_string_equal(push[0].bearer_token_file, "/run/secrets/token");
	assert_string_equal(push[0].tls.ca_file, "./ca.pem");
	assert_string_equal(push[0].tls.cert_file, "./agent.pem");
	assert_string_equal(push[0].tls.key_file, "./agent.key");
	assert_string_equal(push[1].basic_auth.username, "agent");
	assert_string_equal(push[1].basic_auth.password_file, "/run/secrets/password");
	assert_int_equal(config->spool.max_size, 1 << 30);
}

/* On a series that has such a label of its own, the user's would be missing. */
CONFIG_TEST(no_label_of_a_metric_can_be_set)
{
	size_t count = 0;

	for (const char *row = metrics_page.data; (row = strstr(row + 1, "\n| `"));) {
		char cell[256] = "", text[300], *rest = cell;

		assert_int_equal(sscanf(row, " |%*[^|]|%*[^|]|%255[^|]", cell), 1);
		for (const char *name; (name = strsep(&rest, " ,`")); count += *name != '\0') {
			snprintf(text, sizeof(text), "labels: {%s: x}", name);
			if (*name)
				assert_refused(text, "itself; choose another name");
		}
	}
	assert_true(count > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_has_a_row_with_its_default),
		cmocka_unit_test(the_example_means_what_it_says),
		cmocka_unit_test(no_label_of_a_metric_can_be_set),
	};

	return cmocka_run_group_tests_name("config_docs", tests, set_up, tear_down);
}

/* Push destinations. */
#include <string.h>

#include "config_helpers.h"

#define URLS(...) ((const char *[]){ __VA_ARGS__, NULL })
#define ENTRY "push:\n  - url: http://a/\n    "

static const struct push_config *load_entry(const char *text)
{
	const struct config *config = load_text(text);

	assert_int_equal(config->push.count, 1);
	return config->push.items;
}

CONFIG_TEST(short_forms_mean_the_same)
{
	const struct push_config *full = load_entry(ENTRY "protocol: Remote_Write");

	assert_string_equal(full->url, "http://a/");
	assert_int_equal(full->protocol, PROTOCOL_REMOTE_WRITE);
	assert_int_equal(full->timeout_ns, 0);
	assert_true(config_same_push(full, load_entry("push: http://a/")));
	assert_true(config_same_push(full, load_entry("push: [http://a/]")));
	assert_true(
		config_same_push(full, load_entry("push: {url: http://a/, tls: {ca_file: ''}}")));
	assert_true(config_same_push(full, load_entry("push:\n  url: >\n    http://a/\n")));
}

CONFIG_TEST(every_key_makes_a_difference)
{
	static const char *const texts[] = { ENTRY,
					     "push: http://b/",
					     ENTRY "protocol: otlp",
					     ENTRY "timeout: 1s",
					     ENTRY "headers: {A: b}",
					     ENTRY "headers: {A: c}",
					     ENTRY "bearer_token_file: t",
					     ENTRY "basic_auth: {username: u}",
					     ENTRY "basic_auth: {username: u, password_file: p}",
					     ENTRY "tls: {ca_file: c}",
					     ENTRY "tls: {insecure_skip_verify: yes}" };
	const struct push_config *entries[ARRAY_SIZE(texts)];

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		entries[i] = load_entry(texts[i]);
		for (size_t j = 0; j <= i; j++)
			assert_int_equal(config_same_push(entries[i], entries[j]), i == j);
	}
}

CONFIG_TEST(protocol_follows_the_path)
{
	assert_int_equal(load_entry("push: HTTPS://a/otlp/v1/metrics?x=1")->protocol,
			 PROTOCOL_OTLP);
	assert_int_equal(load_entry("push: {url: http://a/v1/metrics/, protocol: ''}")->protocol,
			 PROTOCOL_OTLP);
	assert_int_equal(load_entry("push: http://a/w?to=/v1/metrics")->protocol,
			 PROTOCOL_REMOTE_WRITE);
	assert_int_equal(load_entry("push: http://v1/metrics")->protocol, PROTOCOL_REMOTE_WRITE);
	assert_int_equal(
		load_entry("push: {url: http://a/v1/metrics, protocol: remote-write}")->protocol,
		PROTOCOL_REMOTE_WRITE);
	assert_null(load_entry("push: {protocol: otlp}")->url);
}

CONFIG_TEST(flag_replaces_the_list)
{
	const char *file = write_text("c.yaml", ENTRY "bearer_token_file: t");
	const struct config *config = load_flags(
		FLAGS(.file = file, .push = URLS("http://b/w", "http://[::1]:4318/v1/metrics")));

	assert_int_equal(config->push.count, 2);
	assert_string_equal(config->push.items[0].url, "http://b/w");
	assert_null(config->push.items[0].bearer_token_file);
	assert_int_equal(config->push.items[1].protocol, PROTOCOL_OTLP);
	assert_int_equal(
		load_flags(FLAGS(.file = file, .push = (const char *[]){ NULL }))->push.count, 1);
	assert_flags_refused(FLAGS(.push = URLS("b:9090")), "--push: expected a URL");
	assert_flags_refused(FLAGS(.push = URLS("")), "--push: the entry is empty");
	assert_flags_refused(FLAGS(.push = URLS("http://b", "http://b")),
			     "--push: the URL \"http://b\" is given twice");
}

CONFIG_TEST(mistakes)
{
	static const struct refusal rows[] = {
		{ "push: ftp://a/", "c.yaml:1: push: expected a URL that starts with http" },
		{ "push: http:///a", "expected a URL" },
		{ "push: http://a:99999/", "is not a valid URL" },
		{ "push: http://a/b c", "is not a valid URL" },
		{ "push: [{timeout: 1s}]", "push[0]: url is missing" },
		{ "push:\n- http://a/\n- http://b/\n- url: http://a/",
		  "c.yaml:4: push: the URL \"http://a/\" is given twice" },
		{ "push: [{protocol: otlp}, {protocol: otlp}]",
		  "only one entry can do without a url" },
		{ ENTRY "protocol: graphite",
		  "c.yaml:3: push[0].protocol: expected remote-write, otlp or pyroscope" },
		{ ENTRY "protocol: oltp", "did you mean \"otlp\"?" },
		{ ENTRY "timeout: 0", "push[0].timeout: expected a duration" },
		{ ENTRY "headers: {content-type: a}", "the protocol sets Content-Type" },
		{ ENTRY "headers: {Content-Encoding: a}", "the protocol sets" },
		{ ENTRY "headers: {User-Agent: a}", "the protocol sets" },
		{ ENTRY "headers: {X-Prometheus-Remote-Write-Version: a}", "the protocol sets" },
		{ ENTRY "headers: {A: b, a: c}", "push[0].headers.a: the same header as \"A\"" },
		{ ENTRY "tls: {cert_file: c}",
		  "c.yaml:3: push[0].tls: cert_file needs a key_file" },
		{ ENTRY "tls: {key_file: k}", "key_file needs a cert_file" },
		{ ENTRY "basic_auth: {password_file: p}", "password_file needs a username" },
		{ ENTRY "bearer_token_file: t\n    basic_auth: {username: u}",
		  "two kinds of authentication, bearer_token_file and basic_auth" },
	};

	assert_all_refused(rows, ARRAY_SIZE(rows));
}

CONFIG_TEST(messages_keep_secrets)
{
	static const struct refusal rows[] = {
		{ "push: htp://u:SECRET@a/", "expected a URL" },
		{ "push: u:SECRET@a", "expected a URL" },
		{ "push: htp://SECRET@a/", "expected a URL" },
		{ "push: a/w?token=SECRET", "expected a URL" },
		{ "push: a/w?to=b:c@d&token=SECRET", "expected a URL" },
		{ "push: htp://a/w?user=b@c,SECRET", "expected a URL" },
		{ "push: http://u:SECRET/x@a/", "write / ? # @ as" },
		{ "push: [http://u:SECRET,x@a/]", "is not a valid URL" },
		{ "push: [http://u:SECRET@a/, http://u:SECRET@a/]", "is given twice" },
		{ "push: {http://u:SECRET@a/: x}", "unknown key" },
		{ "listen: a/w?to=b:c@d&token=SECRET", "expected HOST:PORT" },
		{ "listen: http://u:SECRET@a/", "expected HOST:PORT" },
		{ "push: {url: http://u:SECRET@a/, bearer_token_file: t}",
		  "a user in the URL and bearer_token_file" },
		{ ENTRY "bearer_token_file: t\n    headers: {authorization: SECRET}",
		  "an Authorization header and bearer_token_file" },
		{ ENTRY "headers: {A: \"SECRET\\r\\nB: c\"}",
		  "push[0].headers.A: the text holds a line break" },
		{ ENTRY "headers: {A:SECRET}", "put a space after each colon" },
		{ ENTRY "headers: {'A: SECRET': x}", "a header's name must be one word" },
		{ ENTRY "headers: 'A: SECRET'", "expected a mapping" },
		{ ENTRY "headers: {A: *SECRET}", "in quotes" },
		{ ENTRY "headers: {A: !SECRET x}", "in quotes" },
		{ ENTRY "basic_auth: u:SECRET", "expected a mapping" },
		{ ENTRY "basic_auth: {username: 'u:SECRET'}", "cannot hold a colon" },
		{ ENTRY "basic_auth: {password: SECRET}",
		  "did you mean \"push[0].basic_auth.password_file\"?" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const char *message = assert_refused(rows[i].text, rows[i].message);

		if (strstr(message, "SECRET"))
			fail_msg("%s", message);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(short_forms_mean_the_same),
		cmocka_unit_test(every_key_makes_a_difference),
		cmocka_unit_test(protocol_follows_the_path),
		cmocka_unit_test(flag_replaces_the_list),
		cmocka_unit_test(mistakes),
		cmocka_unit_test(messages_keep_secrets),
	};

	return cmocka_run_group_tests_name("config_push", tests, scratch_enter, scratch_leave);
}

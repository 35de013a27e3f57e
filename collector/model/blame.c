#include "model/blame.h"

#define NEIGHBOURS_NAMED 3
#define SERVICES_NAMED 1

DEFINE_METRIC(metric_blame) = {
	.name = "cgmeter_blame_seconds_total",
	.help = "Time that the unit waited for the CPU or a kernel lock, by cause and top "
		"culprits.",
	.unit = "s",
	.divisor = 1e9,
	.labels = { "resource", "cause", "culprit_id", "culprit_namespace", "culprit_pod" },
};

void blame_cause(struct tally *tally, struct unit *victim, const char *resource, const char *cause,
		 uint64_t wait_ns)
{
	if (wait_ns > 0)
		tally_add(tally, victim, &metric_blame, VALUES(resource, cause), (double)wait_ns);
}

void blame_unit(struct tally *tally, struct unit *victim, const char *resource,
		const struct unit *culprit, uint64_t wait_ns)
{
	bool is_host = culprit->kind == UNIT_OTHER || culprit->kind == UNIT_AGENT ||
		       culprit->kind == UNIT_SERVICE;
	const char *cause = is_host ? "system" : "neighbour";
	const struct labels *names = tally_unit_labels(culprit);

	if (wait_ns == 0)
		return;
	if (culprit == victim ||
	    (culprit->account && culprit->account == victim->account && !culprit->folded)) {
		blame_cause(tally, victim, resource, "self", wait_ns);
		return;
	}
	/* A culprit that has no names yet, or is folded into `other`, lands in the rest. */
	tally_add_ranked(tally, victim, &metric_blame,
			 VALUES(resource, cause, labels_get(names, "id") ?: "other",
				labels_get(names, "namespace"), labels_get(names, "pod")),
			 VALUES(resource, cause, "other"),
			 is_host ? SERVICES_NAMED : NEIGHBOURS_NAMED, (double)wait_ns);
}

void blame_host(struct tally *tally, struct unit *victim, const char *resource, uint64_t wait_ns)
{
	if (wait_ns > 0)
		tally_add(tally, victim, &metric_blame, VALUES(resource, "system", "other"),
			  (double)wait_ns);
}

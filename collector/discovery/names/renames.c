#include "discovery/names/renames.h"

/* A check opens a few files for each container, and parses those that have changed. */
#define CHECK_EVERY_COLLECTIONS 6

struct rename_check {
	struct renames *renames;
	uint64_t unit_id; /* the unit may be gone when the read ends */
	struct runtime_read *read;
	LIST_ENTRY(rename_check) link;
};

static bool may_be_renamed(const struct unit *unit)
{
	const struct identity *identity = &unit->identity;

	return !unit->ended && identity->name && identity->file_changed_ns &&
	       identity->container_id && !identity->pod_uid && !identity->is_prefixed;
}

static void on_read(void *context)
{
	_cleanup_free_ struct rename_check *check = context;
	struct renames *renames = check->renames;
	struct unit *unit = units_lookup(renames->units, check->unit_id);
	bool is_there = unit && unit->id == check->unit_id && may_be_renamed(unit);

	LIST_REMOVE(check, link);
	if (runtime_read_take_new_name(check->read, is_there ? &unit->identity : NULL))
		renames->renamed(renames->context, unit);
}

void renames_check(struct renames *renames, const char *root)
{
	if (++renames->collections % CHECK_EVERY_COLLECTIONS || !LIST_EMPTY(&renames->checks))
		return;
	units_for_each(unit, renames->units) {
		struct rename_check *check = may_be_renamed(unit) ? malloc(sizeof(*check)) : NULL;

		if (!check)
			continue;
		*check = (struct rename_check){ renames, unit->id,
						runtime_read_start(renames->worker, root, unit,
								   on_read, check) };
		if (check->read)
			LIST_INSERT_HEAD(&renames->checks, check, link);
		else
			free(check);
	}
}

void renames_done(struct renames *renames)
{
	for (struct rename_check *check = LIST_FIRST(&renames->checks), *next; check;
	     check = next) {
		next = LIST_NEXT(check, link);
		runtime_read_cancel(renames->worker, check->read);
		free(check);
	}
	LIST_INIT(&renames->checks);
}

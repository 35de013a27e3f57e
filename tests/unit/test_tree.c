/* The copy of the cgroup tree, at its limit of units. */
#include "config_helpers.h"

#include <fcntl.h>
#include <stdio.h>

#include "discovery/tree.h"

/* Far from the root's id, which is an inode's number. */
#define ID(number) ((1ULL << 62) + (number))

static void ignore(_unused_ void *context, _unused_ struct unit *unit)
{
}

static struct cgroup_node *add(struct tree *tree, struct cgroup_node *parent, int number)
{
	char name[32];

	snprintf(name, sizeof(name), "%d%s", number, parent == tree->root ? ".service" : "");
	return tree_add(tree, parent, name, ID(number));
}

static void make_room(struct tree *tree, int number)
{
	struct unit *unit = units_find(tree->units, ID(number));

	tree_remove(tree, idmap_get(&tree->nodes, ID(number)));
	for (int i = 0; i < UNIT_LINGER_BATCHES; i++)
		tree_age(tree);
	units_remove(tree->units, unit);
	tree_admit(tree);
}

CONFIG_TEST(cgroups_beyond_the_limit_become_units_when_there_is_room)
{
	_cleanup_close_ int root_fd = open(".", O_RDONLY | O_CLOEXEC);
	struct units units;
	struct tree tree = { load_text(""), &units, { ignore, ignore }, ".", root_fd };
	struct cgroup_node *late[3], *child;

	assert_int_equal(units_init(&units) ?: tree_init(&tree), 0);
	for (int i = 0; i < TREE_UNITS_MAX; i++)
		assert_true(add(&tree, tree.root, i)->is_unit);
	for (int i = 0; i < 3; i++)
		late[i] = add(&tree, tree.root, TREE_UNITS_MAX + i);
	child = add(&tree, late[0], TREE_UNITS_MAX + 3);
	tree_admit(&tree);
	tree_reconfigure(&tree, tree.config);
	assert_ptr_equal(units_find(&units, child->id), units.other);
	assert_int_equal(tree.over_limit, 3);

	tree_remove(&tree, late[2]);
	make_room(&tree, 0);
	assert_int_equal(late[0]->is_unit + late[1]->is_unit, 1);
	make_room(&tree, 1);
	assert_true(late[0]->is_unit && late[1]->is_unit);
	assert_ptr_equal(units_find(&units, child->id), late[0]->unit);
	assert_int_equal(late[0]->unit->origin, UNIT_ADOPTED);
	assert_int_equal(tree.awaiting_room, 0);
	assert_int_equal(tree.over_limit, 3);
	tree_done(&tree);
	units_done(&units);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cgroups_beyond_the_limit_become_units_when_there_is_room),
	};

	return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}

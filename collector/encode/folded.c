#include <errno.h>
#include <inttypes.h>

#include "encode/call_tree.h"
#include "encode/flame.h"

struct folder {
	const struct profile *profile;
	struct call_tree tree;
	struct buf path;
	struct buf *out;
};

static void fold_children(struct folder *folder, const struct call *parent)
{
	struct buf *path = &folder->path;
	size_t length = path->size;

	for (uint32_t next = parent->first_child; next && !path->failed;) {
		const struct call *call = call_tree_at(&folder->tree, next);

		path->size = length;
		buf_add_text(path, profile_text(folder->profile, call->name));
		/* The format has no escape for its separator, which Rust and Java use in names. */
		for (size_t i = length; i < path->size; i++)
			if (path->data[i] == ';')
				path->data[i] = ':';
		buf_add_text(path, call->kind == CODE_KERNEL ? "_[k]" : "");
		buf_add_text(path, call->kind == CODE_GUEST ? "_[g]" : "");
		if (call->self > 0 && !path->failed)
			buf_printf(folder->out, "%s %" PRIu64 "\n", path->data, call->self);
		buf_add_text(path, ";");
		fold_children(folder, call);
		next = call->next_sibling;
	}
}

int folded_encode(const struct profile *profile, struct buf *out)
{
	struct folder folder = { profile, .out = out };
	int err = call_tree_build(&folder.tree, profile);

	if (err == 0)
		fold_children(&folder, call_tree_at(&folder.tree, 0));
	if (folder.path.failed || out->failed)
		err = -ENOMEM;
	call_tree_done(&folder.tree);
	buf_done(&folder.path);
	return err;
}

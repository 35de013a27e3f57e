/* Finds a binary's separate debug file, where gdb would. */
#pragma once

#include "profile/files.h"

struct debug_search {
	const struct files *files;
	const struct file_user *user;
	const char *path; /* of the binary */
	const char *build_id, *link;
	unsigned int step;
};

/* Opens the next file that may be the one. -ENOENT when there are no more. */
int debug_search_next(struct debug_search *search);

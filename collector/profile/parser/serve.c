/* The parser's main loop. */
#include <errno.h>
#include <libiberty/demangle.h>
#include <malloc.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#undef ARRAY_SIZE /* libiberty has its own */

#include "base/idmap.h"
#include "base/parse.h"
#include "profile/parser.h"
#include "profile/parser/child.h"

#define REQUEST_CPU_SECONDS 5

struct loaded {
	enum parser_action action; /* that loaded it */
	struct object object;
	struct jit_map jit;
	struct symbols *kallsyms;
};

void reply_add_text(struct parser_reply *reply, const char *text)
{
	size_t length = text ? strnlen(text, PARSER_TEXT_MAX - 1) : 0;

	*(char *)mempcpy(reply->texts + reply->text_size, text ?: "", length) = '\0';
	reply->text_size += length + 1;
}

void reply_add_line(struct parser_reply *reply, const char *function, const char *file,
		    uint32_t number)
{
	/* Rust first: its older names are valid C++ ones too, but end in a hash. */
	_cleanup_free_ char *plain = rust_demangle(function, 0) ?: cplus_demangle_v3(function, 0);

	reply->line_numbers[reply->line_count++] = number;
	reply_add_text(reply, plain ?: function);
	reply_add_text(reply, file);
}

static void unload(struct loaded *loaded)
{
	if (!loaded)
		return;
	if (loaded->action == PARSER_LOAD_JIT)
		jit_done(&loaded->jit);
	else if (loaded->action == PARSER_LOAD_KALLSYMS)
		symbols_free(loaded->kallsyms);
	else
		object_done(&loaded->object);
	free(loaded);
}

static int load(struct idmap *all, const struct parser_request *request, int fd,
		struct parser_reply *reply)
{
	struct loaded *loaded = calloc(1, sizeof(*loaded));
	int err = 0;

	if (!loaded) {
		close(fd);
		return -ENOMEM;
	}
	loaded->action = request->action;
	if (loaded->action == PARSER_LOAD_JIT)
		loaded->jit.fd = fd;
	else if (loaded->action == PARSER_LOAD_KALLSYMS)
		err = kallsyms_load(fd, &loaded->kallsyms);
	else
		err = object_load(&loaded->object, fd, request, reply);
	err = err ?: idmap_put(all, request->handle, loaded);
	if (err < 0)
		unload(loaded);
	return err;
}

static int answer(struct idmap *all, const struct parser_request *request, int fd,
		  struct parser_reply *reply)
{
	struct loaded *loaded = idmap_get(all, request->handle);

	if (request->action == PARSER_LOAD_ELF || request->action == PARSER_LOAD_JIT ||
	    request->action == PARSER_LOAD_KALLSYMS)
		return load(all, request, fd, reply);
	if (!loaded)
		return -ENOENT;
	if (request->action == PARSER_ADD_DEBUG)
		return object_add_debug(&loaded->object, fd, request);
	if (request->action == PARSER_UNLOAD) {
		unload(idmap_remove(all, request->handle));
		malloc_trim(0);
	} else if (loaded->action == PARSER_LOAD_JIT) {
		jit_describe(&loaded->jit, request->offset, reply);
	} else if (loaded->action == PARSER_LOAD_KALLSYMS) {
		kallsyms_describe(loaded->kallsyms, request->offset, reply);
	} else {
		object_describe(&loaded->object, request->offset, reply);
	}
	return 0;
}

/* Only the file that was asked about last stays resident, however many there are. */
static void switch_to(const struct idmap *all, uint64_t handle, uint64_t *current)
{
	const struct loaded *last = idmap_get(all, *current);

	if (TAKE(*current, handle) != handle && last && last->action == PARSER_LOAD_ELF)
		object_release_pages(&last->object);
}

static bool receive(struct parser_request *request, int *ret_fd)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control;
	struct msghdr message = { .msg_iov = &(struct iovec){ request, sizeof(*request) },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	if (recvmsg(PARSER_SOCKET, &message, 0) != sizeof(*request))
		return false;
	*ret_fd = -1;
	if (CMSG_FIRSTHDR(&message))
		memcpy(ret_fd, CMSG_DATA(&control.header), sizeof(*ret_fd));
	return true;
}

void parser_serve(const char *memory_max)
{
	static struct parser_reply reply;
	struct parser_request request;
	struct idmap all = {};
	uint64_t size, current = 0;
	int fd;

	prctl(PR_SET_NAME, "cgmeter-parser");
	elf_version(EV_CURRENT);
	/* The first reply is unasked, and says whether it is safe to go on. */
	reply.err = parse_u64(memory_max, &size) ?: sandbox_enter(size);
	if (write(PARSER_SOCKET, &reply, PARSER_REPLY_HEAD) < 0 || reply.err < 0)
		_exit(EXIT_FAILURE);
	while (receive(&request, &fd)) {
		setitimer(ITIMER_PROF, &(struct itimerval){ .it_value = { REQUEST_CPU_SECONDS } },
			  NULL);
		memset(&reply, 0, PARSER_REPLY_HEAD);
		switch_to(&all, request.handle, &current);
		reply.err = answer(&all, &request, fd, &reply);
		if (write(PARSER_SOCKET, &reply, PARSER_REPLY_HEAD + reply.text_size) < 0)
			break;
	}
	_exit(EXIT_SUCCESS);
}

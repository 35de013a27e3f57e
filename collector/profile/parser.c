#include "profile/parser.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"

/* The child limits its CPU time by itself. This is for one that is stuck on a file system. */
#define REPLY_TIMEOUT_NS (20 * NS_PER_SECOND)
#define START_RETRY_NS (10 * NS_PER_SECOND)
#define WAIT_STEP_MS 10
#define REAP_STEPS 100

void parser_stop(struct parser *parser)
{
	if (!parser->pid)
		return;
	close(parser->socket);
	kill(parser->pid, SIGKILL);
	/* One that a file system holds cannot be waited for, and is left behind. */
	for (int i = 0; i < REAP_STEPS && waitpid(parser->pid, NULL, WNOHANG) == 0; i++)
		poll(NULL, 0, i < REAP_STEPS / 2 ? 1 : WAIT_STEP_MS);
	parser->pid = 0;
	parser->life++;
}

static bool is_sound(const struct parser_reply *reply, ssize_t size)
{
	return size >= (ssize_t)PARSER_REPLY_HEAD && reply->text_size == size - PARSER_REPLY_HEAD &&
	       (reply->text_size == 0 || reply->texts[reply->text_size - 1] == '\0') &&
	       reply->line_count <= PARSER_LINES_MAX && reply->err <= 0 && reply->err > -4096 &&
	       reply->err != -EOWNERDEAD;
}

static int await_reply(struct parser *parser)
{
	uint64_t deadline_ns = clock_monotonic_ns() + REPLY_TIMEOUT_NS;
	struct pollfd waiting = { parser->socket, POLLIN };
	int err = 0;

	do {
		if (!parser->go_on(parser->context))
			err = -ECANCELED;
		else if (clock_monotonic_ns() > deadline_ns)
			err = -EOWNERDEAD;
	} while (err == 0 && poll(&waiting, 1, WAIT_STEP_MS) <= 0);
	if (err == 0 && is_sound(&parser->reply, recv(parser->socket, &parser->reply,
						      sizeof(parser->reply), MSG_DONTWAIT)))
		return parser->reply.err;
	parser_stop(parser);
	return err ?: -EOWNERDEAD;
}

static int spawn(struct parser *parser, int socket)
{
	char program[PATH_MAX], memory_max[24];
	char *arguments[] = { "cgmeter", PARSER_COMMAND, memory_max, NULL };
	char *environment[] = { getenv("LD_LIBRARY_PATH"), NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	int err;

	/* Nothing else of our environment, which may hold credentials. */
	if (environment[0])
		environment[0] -= strlen("LD_LIBRARY_PATH=");
	snprintf(program, sizeof(program), "%s/self/exe", parser->proc);
	snprintf(memory_max, sizeof(memory_max), "%" PRIu64, parser->memory_max);
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	/* A session of its own keeps it from our terminal, and the terminal's Ctrl-C from it. */
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
						      POSIX_SPAWN_SETSID);
	err = posix_spawn_file_actions_adddup2(&actions, socket, PARSER_SOCKET);
	err = err ?: posix_spawn_file_actions_addclosefrom_np(&actions, PARSER_SOCKET + 1);
	for (int fd = 0; fd < PARSER_SOCKET; fd++)
		err = err ?: posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	err = err
		      ?: posix_spawn(&parser->pid, program, &actions, &attributes, arguments,
				     environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return -err;
}

static int launch(struct parser *parser)
{
	int pair[2], err;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -errno;
	err = spawn(parser, pair[1]);
	close(pair[1]);
	if (err < 0) {
		parser->pid = 0;
		close(pair[0]);
		return err;
	}
	parser->socket = pair[0];
	err = await_reply(parser);
	if (err < 0)
		parser_stop(parser);
	return err == -EOWNERDEAD ? -ECHILD : err;
}

int parser_start(struct parser *parser)
{
	if (parser->pid)
		return 0;
	if (parser->start_err == 0 || clock_monotonic_ns() >= parser->retry_ns) {
		parser->start_err = launch(parser);
		parser->retry_ns = clock_monotonic_ns() + START_RETRY_NS;
	}
	return parser->start_err;
}

int parser_ask(struct parser *parser, const struct parser_request *request, int fd)
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} control = { .room = {} };
	struct msghdr message = { .msg_iov = &(struct iovec){ (void *)request, sizeof(*request) },
				  .msg_iovlen = 1 };

	if (fd >= 0) {
		control.header = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	if (parser->pid && sendmsg(parser->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
		return await_reply(parser);
	parser_stop(parser);
	return -ECHILD;
}

const char *parser_text(const struct parser *parser, size_t index)
{
	const char *text = parser->reply.texts, *end = text + parser->reply.text_size;

	for (; index > 0 && text < end; index--)
		text += strlen(text) + 1;
	return text < end ? text : "";
}

uint64_t parser_memory(const struct parser *parser)
{
	char path[PATH_MAX], text[256], *at = text;
	uint64_t pages[3]; /* mapped, resident, and resident of files */

	snprintf(path, sizeof(path), "%s/%d/statm", parser->proc, parser->pid);
	if (!parser->pid || file_read_small(AT_FDCWD, path, text, sizeof(text)) < 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++)
		pages[i] = strtoull(at, &at, 10);
	return (pages[1] - pages[2]) * getpagesize();
}

#include "io/http_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/resource.h>

#define BLOCK_SIZE (32 * 1024)
#define CONNECTIONS_MAX 256
#define IDLE_SECONDS 20

struct http_server {
	struct MHD_Daemon *daemon;
	http_handler *handler;
	void *context;
};

struct transfer {
	struct http_reply reply;
	size_t sent; /* of reply.body */
};

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

static ssize_t transfer_read(void *context, _unused_ uint64_t position, char *out, size_t room)
{
	struct transfer *transfer = context;
	struct http_reply *reply = &transfer->reply;
	size_t size;

	if (transfer->sent == reply->body.size && reply->more && !reply->body.failed) {
		buf_clear(&reply->body);
		transfer->sent = 0;
		while (reply->body.size < room && reply->more(reply->stream, &reply->body))
			;
	}
	if (reply->body.failed)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	size = MIN(room, reply->body.size - transfer->sent);
	if (size == 0)
		return MHD_CONTENT_READER_END_OF_STREAM;
	memcpy(out, reply->body.data + transfer->sent, size);
	transfer->sent += size;
	return (ssize_t)size;
}

static void transfer_free(void *context)
{
	struct transfer *transfer = context;

	if (transfer->reply.stream_free)
		transfer->reply.stream_free(transfer->reply.stream);
	buf_done(&transfer->reply.body);
	free(transfer);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
			      const char *method, _unused_ const char *version,
			      _unused_ const char *upload, _unused_ size_t *upload_size,
			      void **request)
{
	bool reads = strcmp(method, MHD_HTTP_METHOD_GET) == 0 ||
		     strcmp(method, MHD_HTTP_METHOD_HEAD) == 0;
	struct http_server *server = context;
	struct MHD_Response *response;
	struct transfer *transfer;
	struct http_reply *reply;
	enum MHD_Result result;

	/* To answer in the first call, before the request is known to be whole, ends keep-alive. */
	if (reads && !TAKE(*request, server))
		return MHD_YES;
	transfer = calloc(1, sizeof(*transfer));
	if (!transfer)
		return MHD_NO;
	reply = &transfer->reply;
	if (reads)
		server->handler(server->context, path, reply);
	else
		reply->status = MHD_HTTP_METHOD_NOT_ALLOWED;
	response = MHD_create_response_from_callback(
		reply->more ? MHD_SIZE_UNKNOWN : reply->body.size, BLOCK_SIZE, transfer_read,
		transfer, transfer_free);
	if (!response) {
		transfer_free(transfer);
		return MHD_NO;
	}
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				reply->content_type ?: "text/plain; charset=utf-8");
	if (!reads)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	result = MHD_queue_response(connection, reply->status, response);
	MHD_destroy_response(response);
	return result;
}

static int listen_on(const struct addrinfo *address)
{
	_cleanup_close_ int fd =
		socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -errno;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	/* Or the kernel would hold megabytes, at our expense, for each client that does not read.
	 */
	setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){ 2 * BLOCK_SIZE }, sizeof(int));
	if (address->ai_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	if (bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
		return -errno;
	return TAKE_FD(fd);
}

static int open_socket(const char *address, struct error *error)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	_cleanup_(freeaddrinfop) struct addrinfo *found = NULL;
	const char *port = strrchr(address, ':');
	size_t brackets = address[0] == '[';
	_cleanup_free_ char *host = strndup(address + brackets, port - address - 2 * brackets);
	/* No host means every address, which takes an IPv6 socket; a name prefers IPv4. */
	int families[] = { port == address ? AF_INET6 : AF_INET,
			   port == address ? AF_INET : AF_INET6 };
	int fd = -EADDRNOTAVAIL, err;

	if (!host)
		return error_no_memory(error);
	err = getaddrinfo(host[0] ? host : NULL, port + 1, &hints, &found);
	if (err != 0)
		return error_set(error, -EINVAL, "cannot listen on %s: %s", address,
				 gai_strerror(err));
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		for (const struct addrinfo *each = found; each && fd < 0 && fd != -EADDRINUSE;
		     each = each->ai_next)
			if (each->ai_family == families[i])
				fd = listen_on(each);
	if (fd < 0)
		return error_set(
			error, fd, "cannot listen on %s: %s%s", address, strerror(-fd),
			fd == -EADDRINUSE
				? "; is another agent running? --listen chooses another address"
				: "");
	return fd;
}

/* Scrapers must not take the descriptors that collecting needs. */
static unsigned int connection_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return CONNECTIONS_MAX;
	return MIN(CONNECTIONS_MAX, limit.rlim_cur / 8 + 1);
}

int http_server_new(const char *address, http_handler *handler, void *context,
		    struct http_server **ret, struct error *error)
{
	_cleanup_free_ struct http_server *server = malloc(sizeof(*server));
	int fd = server ? open_socket(address, error) : error_no_memory(error);

	if (fd < 0)
		return fd;
	*server = (struct http_server){ .handler = handler, .context = context };
	server->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
		MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, connection_limit(),
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned int)IDLE_SECONDS, MHD_OPTION_END);
	if (!server->daemon)
		return error_set(error, -EIO, "cannot start the HTTP server on %s: %m", address);
	*ret = TAKE_PTR(server);
	return 0;
}

unsigned int http_server_port(const struct http_server *server)
{
	const union MHD_DaemonInfo *info =
		MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_BIND_PORT);

	return info ? info->port : 0;
}

void http_server_free(struct http_server *server)
{
	if (server)
		MHD_stop_daemon(server->daemon);
	free(server);
}

#include "encode/compress.h"

#include <errno.h>
#include <snappy-c.h>
#define ZLIB_CONST
#include <zlib.h>

/* Far above any request of ours: a damaged length must not take the node's memory. */
#define EXPANDED_MAX (64 * 1024 * 1024UL)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
/* On label text, higher levels take twice the time to save a tenth of the bytes. */
#define GZIP_LEVEL 3
#define INFLATE_STEP (64 * 1024U)

static int compress_snappy(const struct buf *plain, struct buf *out)
{
	size_t size = snappy_max_compressed_length(plain->size);
	char *room = buf_reserve(out, size);

	if (!room || snappy_compress(plain->data, plain->size, room, &size) != SNAPPY_OK)
		return -ENOMEM;
	buf_commit(out, size);
	return 0;
}

static int expand_snappy(const struct request *request, struct buf *out)
{
	size_t size;
	char *room;

	if (snappy_uncompressed_length(request->body, request->size, &size) != SNAPPY_OK ||
	    size > EXPANDED_MAX)
		return -EBADMSG;
	room = buf_reserve(out, size);
	if (!room)
		return -ENOMEM;
	if (snappy_uncompress(request->body, request->size, room, &size) != SNAPPY_OK)
		return -EBADMSG;
	buf_commit(out, size);
	return 0;
}

int compress_gzip(const struct buf *plain, struct buf *out)
{
	z_stream stream = { .next_in = (const Bytef *)plain->data, .avail_in = plain->size };
	bool ok;

	if (deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	stream.avail_out = deflateBound(&stream, plain->size);
	stream.next_out = (Bytef *)buf_reserve(out, stream.avail_out);
	ok = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	if (ok)
		buf_commit(out, stream.total_out);
	deflateEnd(&stream);
	return ok ? 0 : -ENOMEM;
}

static int expand_gzip(const struct request *request, struct buf *out)
{
	z_stream stream = { .next_in = (const Bytef *)request->body, .avail_in = request->size };
	int result = inflateInit2(&stream, GZIP_WINDOW_BITS);

	while (result == Z_OK && out->size < EXPANDED_MAX &&
	       (stream.next_out = (Bytef *)buf_reserve(out, INFLATE_STEP))) {
		stream.avail_out = INFLATE_STEP;
		result = inflate(&stream, Z_NO_FLUSH);
		buf_commit(out, INFLATE_STEP - stream.avail_out);
	}
	inflateEnd(&stream);
	if (out->failed || result == Z_MEM_ERROR)
		return -ENOMEM;
	return result == Z_STREAM_END ? 0 : -EBADMSG;
}

int body_compress(enum request_encoding encoding, const struct buf *plain, struct buf *out)
{
	buf_clear(out);
	if (plain->failed)
		return -ENOMEM;
	if (encoding == ENCODING_REMOTE_WRITE)
		return compress_snappy(plain, out);
	if (encoding == ENCODING_OTLP_GZIP)
		return compress_gzip(plain, out);
	buf_add(out, plain->data, plain->size);
	return out->failed ? -ENOMEM : 0;
}

int body_expand(const struct request *request, struct buf *out)
{
	buf_clear(out);
	if (request->encoding == ENCODING_REMOTE_WRITE)
		return expand_snappy(request, out);
	if (request->encoding == ENCODING_OTLP_GZIP)
		return expand_gzip(request, out);
	buf_add(out, request->body, request->size);
	return out->failed ? -ENOMEM : 0;
}

/* The compression of request bodies. Each function replaces what `out` holds. */
#pragma once

#include "encode/request.h"

int body_compress(enum request_encoding encoding, const struct buf *plain, struct buf *out);
int body_expand(const struct request *request, struct buf *out);
/* Appends to `out`. */
int compress_gzip(const struct buf *plain, struct buf *out);

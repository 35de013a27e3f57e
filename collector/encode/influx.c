#include "encode/influx.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"

struct lines {
	struct buf *out;
	int64_t time_ms;
};

/*
 * The protocol has no way to write a control character, and its parsers disagree about a backslash
 * unless a letter or digit follows, as in systemd's \x2d. Those bytes are written as invalid ones
 * are (text_to_utf8), so that names that differ stay different.
 */
static void add_tag_text(struct buf *out, const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
		if (iscntrl(*at) || (*at == '\\' && !isalnum(at[1]))) {
			buf_printf(out, "\uFFFD%02x", *at);
			continue;
		}
		if (strchr(" ,=", *at))
			buf_add_text(out, "\\");
		buf_add(out, at, 1);
	}
}

static void add_point(const struct point *point, void *context)
{
	const struct lines *lines = context;
	struct buf *out = lines->out;

	buf_add_text(out, point->name);
	for (size_t i = 0; i < point->label_count; i++) {
		if (text_equal(point->labels[i].name, "__name__"))
			continue;
		buf_add_text(out, ",");
		add_tag_text(out, point->labels[i].name);
		buf_add_text(out, "=");
		add_tag_text(out, point->labels[i].value);
	}
	/* Always a float: a field must keep its type. */
	buf_printf(out, " value=%.17g %" PRId64 "000000\n", point->value, lines->time_ms);
}

void influx_encode(const struct batch *batch, const struct sample *sample, struct buf *out)
{
	sample_expand(batch, sample, add_point, &(struct lines){ out, batch->time_ms });
}

/* Each frame is an <svg> of its own, which clips its name. Widths are shares of the window. */
#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "encode/call_tree.h"
#include "encode/flame.h"

#define ROW_HEIGHT 18
#define HEAD_HEIGHT 64
/* Narrower frames are left out: a browser cannot cope with all of a large profile's. */
#define SHARE_MIN 0.0001

__asm__(".pushsection .rodata\n"
	"flame_graph_script: .incbin \"collector/encode/flame_graph.js\"\n"
	".byte 0\n"
	".popsection");
extern const char flame_graph_script[] __attribute__((visibility("hidden")));

static const char style[] =
	"text { font: 12px sans-serif; fill: #111 }\n"
	"#title { font-size: 16px; font-weight: bold }\n"
	"#details { fill: #444 }\n"
	".frame { cursor: pointer }\n"
	".frame rect { stroke: #fff; stroke-width: 1 }\n"
	".frame:hover rect { stroke: #000 }\n"
	".inlined text { font-style: italic }\n"
	".above { opacity: 0.5 }\n"
	".hidden { display: none }\n"
	".match rect { fill: #e98cf0 }\n"
	"input { box-sizing: border-box; width: 100%; font: 13px sans-serif }\n";

struct painter {
	const struct profile *profile;
	struct call_tree tree;
	struct buf frames;
	double whole;
	uint32_t depth;
};

static void add_escaped(struct buf *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("&<>\"", *text)) {
			buf_printf(out, "&#%d;", *text);
		} else if (text_after(text, "\xef\xbf\xbe") || text_after(text, "\xef\xbf\xbf")) {
			buf_add_text(out, "\xef\xbf\xbd"); /* those two are UTF-8, but not XML */
			text += 2;
		} else {
			buf_add(out, text, 1);
		}
	}
}

/* The hue tells the kind of code. Within it, a function has the same shade in every graph. */
static void add_colour(struct buf *out, const struct call *call, const char *name)
{
	static const int hues[] = { [CODE_USER] = 14,
				    [CODE_KERNEL] = 190,
				    [CODE_JIT] = 90,
				    [CODE_GUEST] = 260,
				    [CODE_WAIT] = 315 };
	uint32_t shade = 0;

	for (; *name; name++)
		shade = shade * 31 + (unsigned char)*name;
	if (call->kind == CODE_NOTE)
		buf_add_text(out, "hsl(220,10%,84%)");
	else
		buf_printf(out, "hsl(%u,80%%,%u%%)", hues[call->kind] + shade % 32,
			   66 + shade / 32 % 10);
}

static void add_frame(struct painter *painter, const struct call *call, uint64_t start)
{
	const struct profile *profile = painter->profile;
	const char *name = call->depth ? profile_text(profile, call->name) : "all";
	double share = 100 * (double)call->total / painter->whole;
	struct buf *out = &painter->frames;

	buf_printf(out,
		   "<svg class=\"frame%s\" x=\"%.4f%%\" y=\"%u\" width=\"%.4f%%\" height=\"%d\" "
		   "data-start=\"%" PRIu64 "\" data-total=\"%" PRIu64
		   "\" data-depth=\"%u\"><title>",
		   call->is_inlined ? " inlined" : "", 100 * (double)start / painter->whole,
		   HEAD_HEIGHT + call->depth * ROW_HEIGHT, share, ROW_HEIGHT, start, call->total,
		   call->depth);
	add_escaped(out, name);
	buf_printf(out, " (%" PRIu64 " ", call->total);
	add_escaped(out, call_tree_unit(profile));
	buf_printf(out, ", %.2f%%%s)</title><rect width=\"100%%\" height=\"100%%\" fill=\"", share,
		   call->is_inlined ? ", inlined" : "");
	add_colour(out, call, name);
	buf_add_text(out, "\"/><text x=\"4\" y=\"13\">");
	add_escaped(out, name);
	buf_add_text(out, "</text></svg>\n");
}

static void paint(struct painter *painter, const struct call *call, uint64_t start)
{
	add_frame(painter, call, start);
	painter->depth = MAX(painter->depth, call->depth);
	for (uint32_t next = call->first_child; next;) {
		const struct call *child = call_tree_at(&painter->tree, next);

		if ((double)child->total >= SHARE_MIN * painter->whole)
			paint(painter, child, start);
		start += child->total;
		next = child->next_sibling;
	}
}

static void add_page(const struct painter *painter, const char *title, struct buf *out)
{
	buf_printf(out,
		   "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		   "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%%\" height=\"%u\">\n"
		   "<style>\n%s</style>\n<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n"
		   "<svg width=\"78%%\"><text id=\"title\" x=\"8\" y=\"24\">",
		   HEAD_HEIGHT + (painter->depth + 2) * ROW_HEIGHT, style);
	add_escaped(out, title);
	buf_add_text(out, "</text></svg>\n<svg width=\"88%\"><text id=\"details\" x=\"8\" y=\"52\">"
			  "Click a frame to zoom, / to search, Esc to reset.</text></svg>\n"
			  "<text id=\"matched\" x=\"99%\" y=\"52\" text-anchor=\"end\"></text>\n"
			  "<foreignObject x=\"79%\" y=\"8\" width=\"20%\" height=\"28\">"
			  "<input xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" "
			  "placeholder=\"Search\" aria-label=\"Search\"/></foreignObject>\n");
	buf_add(out, painter->frames.data, painter->frames.size);
	buf_printf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_graph_script);
}

int flame_graph_encode(const struct profile *profile, const char *title, struct buf *out)
{
	struct painter painter = { profile };
	int err = call_tree_build(&painter.tree, profile);

	if (err == 0) {
		painter.whole = (double)MAX(call_tree_at(&painter.tree, 0)->total, 1);
		paint(&painter, call_tree_at(&painter.tree, 0), 0);
		err = painter.frames.failed ? -ENOMEM : 0;
	}
	if (err == 0)
		add_page(&painter, title, out);
	call_tree_done(&painter.tree);
	buf_done(&painter.frames);
	return out->failed ? -ENOMEM : err;
}

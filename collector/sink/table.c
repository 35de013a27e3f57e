#include "sink/sink.h"

extern const struct sink_ops scrape_sink;

const struct sink_ops *const sink_table[] = {
	&scrape_sink,
	NULL,
};

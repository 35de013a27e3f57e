#include "config/syntax.h"

#include <ctype.h>

#include "base/text.h"
#include "config/input.h"

#define NO_BREAK_SPACE "\u00a0"

static const char *find_line(const char *text, unsigned int line)
{
	for (; line > 1 && strchr(text, '\n'); line--)
		text = strchr(text, '\n') + 1;
	return text;
}

static bool line_has(const char *line, const char *text)
{
	return memmem(line, strcspn(line, "\n"), text, strlen(text));
}

static bool has_slash_comment(const char *text, const char *end)
{
	for (const char *at = text; at < end; at++)
		if (text_after(at, "//") && (at == text || isspace((unsigned char)at[-1])))
			return true;
	return false;
}

static const char *find_hint(const yaml_parser_t *parser, const char *text, unsigned int number)
{
	const char *line = find_line(text, number);

	if (!parser->flow_level && memchr(line, '\t', strspn(line, " \t-")))
		return "; YAML is indented with spaces, not tabs";
	if (parser->context && strstr(parser->context, "alias"))
		return "; put a value that starts with * in quotes";
	/* A key that lacks its plain space is noticed only on the next line. */
	if (line_has(line, NO_BREAK_SPACE) || line_has(find_line(text, number - 1), NO_BREAK_SPACE))
		return "; replace the no-break spaces in or above this line with plain ones";
	if (text_after(line, "```"))
		return "; remove the ``` lines";
	if (line_has(line, "]:"))
		return "; put an IPv6 address in quotes";
	if (has_slash_comment(text, strchrnul(line, '\n')))
		return "; a comment starts with #, not //";
	return "";
}

static void explain_grammar(const yaml_parser_t *parser, const char *file, const char *text,
			    struct error *error)
{
	unsigned int line = parser->problem_mark.line + 1, start = parser->context_mark.line + 1;
	const char *context = parser->context;
	char where[128] = "";

	/* What lacks its end is noticed late, and the mistake is where it began. */
	if (context && (strstr(context, "simple key") || !*find_line(text, line)))
		line = start;
	if (context && start != line)
		snprintf(where, sizeof(where), " %s from line %u", context, start);
	else if (context)
		snprintf(where, sizeof(where), " %s", context);
	error_format(error, "%s:%u: not valid YAML: %s%s%s", file, line, parser->problem, where,
		     find_hint(parser, text, line));
}

void syntax_explain(const yaml_parser_t *parser, const char *file, const char *text,
		    struct error *error)
{
	if (parser->error == YAML_MEMORY_ERROR)
		error_format(error, "out of memory");
	else if (parser->error == YAML_READER_ERROR)
		error_format(error, "%s:%u: %s; save the file as UTF-8 text", file,
			     input_line_at(text, parser->problem_offset), parser->problem);
	else
		explain_grammar(parser, file, text, error);
}

/* Pasted from a web page, these would silently become part of a key or a glob. */
const char *syntax_lookalike(const char *text)
{
	if (text_after(text, NO_BREAK_SPACE) || text_ends_with(text, NO_BREAK_SPACE) ||
	    strstr(text, ":" NO_BREAK_SPACE) || text_after(text, "-" NO_BREAK_SPACE))
		return "a no-break space";
	if (text_after(text, "\u201c") || text_after(text, "\u2018") || text_after(text, "\u201e"))
		return "a curly quote";
	return NULL;
}

/* Mistakes in YAML's syntax, with their likely cause. No message quotes a line: it may be secret.
 */
#pragma once

#include <yaml.h>

#include "base/error.h"

/* Says why the parser failed on this text. */
void syntax_explain(const yaml_parser_t *parser, const char *file, const char *text,
		    struct error *error);
/* Names a character of an unquoted scalar that looks like syntax and is not; or NULL. */
const char *syntax_lookalike(const char *text);

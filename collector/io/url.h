/* The parts of an http or https URL. */
#pragma once

struct url {
	char *scheme;
	char *host; /* an IPv6 address has its brackets */
	char *port; /* the scheme's, if none is given */
	char *path;
	char *query;	/* may be NULL, like the rest */
	char *user;	/* decoded */
	char *password; /* decoded */
	char *shown;	/* the URL without user, password, query and fragment: fit for a log */
};

/* -EINVAL if it is not an http or https URL. Call url_done() either way. */
int url_parse(const char *text, struct url *url);
void url_done(struct url *url);

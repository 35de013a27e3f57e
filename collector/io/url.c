#include "io/url.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>

#include "base/macros.h"

DEFINE_CLEANUP(CURLU *, curl_url_cleanup)

static char *get(CURLU *handle, CURLUPart part, unsigned int flags)
{
	char *value = NULL, *copy;

	if (curl_url_get(handle, part, &value, flags))
		return NULL;
	copy = strdup(value);
	curl_free(value);
	return copy;
}

int url_parse(const char *text, struct url *url)
{
	static const CURLUPart hidden[] = { CURLUPART_USER, CURLUPART_PASSWORD, CURLUPART_QUERY,
					    CURLUPART_FRAGMENT };
	_cleanup_(curl_url_cleanupp) CURLU *handle = curl_url();

	*url = (struct url){};
	if (!handle)
		return -ENOMEM;
	if (curl_url_set(handle, CURLUPART_URL, text, 0))
		return -EINVAL;
	url->scheme = get(handle, CURLUPART_SCHEME, 0);
	url->host = get(handle, CURLUPART_HOST, 0);
	url->port = get(handle, CURLUPART_PORT, CURLU_DEFAULT_PORT);
	url->path = get(handle, CURLUPART_PATH, 0);
	url->query = get(handle, CURLUPART_QUERY, 0);
	url->user = get(handle, CURLUPART_USER, CURLU_URLDECODE);
	url->password = get(handle, CURLUPART_PASSWORD, CURLU_URLDECODE);
	for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
		curl_url_set(handle, hidden[i], NULL, 0);
	url->shown = get(handle, CURLUPART_URL, 0);
	if (!url->scheme || !url->host || !url->port || !url->path || !url->shown)
		return -EINVAL;
	return strcmp(url->scheme, "http") == 0 || strcmp(url->scheme, "https") == 0 ? 0 : -EINVAL;
}

void url_done(struct url *url)
{
	char *parts[] = { url->scheme, url->host, url->port,	 url->path,
			  url->query,  url->user, url->password, url->shown };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		free(parts[i]);
	*url = (struct url){};
}

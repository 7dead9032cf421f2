#include "services/storage/s3_xml.h"

#include <curl/curl.h>
#include <string.h>

#include "lib/allocate.h"
#include "lib/cleanup.h"

char *xml_take(char **rest, const char *name) {
    AUTO_FREE char *tag = format_string("<%s>", name);
    char *start = *rest ? strstr(*rest, tag) : NULL;
    if (!start)
        return NULL;
    *rest = start + strlen(tag);
    return strsep(rest, "<");
}

void query_add(struct buffer *query, const char *name, const char *value) {
    char *escaped = curl_easy_escape(NULL, value, 0);
    buffer_printf(query, "%s%s=%s", query->size > 0 ? "&" : "", name, escaped ?: "");
    curl_free(escaped);
}

#include "core/http/v1/openapi.h"

#include <string.h>

/* The build makes it from docs/openapi.yaml. */
// clang-format off
__asm__(".pushsection .rodata\n"
        "openapi_document: .incbin \"" OPENAPI_JSON "\"\n"
        ".byte 0\n"
        ".popsection");
// clang-format on
extern const char openapi_document[];

void get_openapi(struct request *request) {
    struct buffer text = {0};
    buffer_append(&text, openapi_document, strlen(openapi_document));
    reply_buffer(request, 200, "application/json", &text);
}

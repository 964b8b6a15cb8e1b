/* Answers the viewer's requests for symbols, source and assembly, in the JSON of Mozilla's
 * symbolication API. Only the recording's libraries are known, and of source files only those that
 * their debug information gives for the address in the request. */
#pragma once

#include "viewer-export/libraries.h"

enum {
    SYMBOL_API_MAX_REQUEST = 8 << 20
};

enum symbol_api_result {
    SYMBOL_API_ANSWERED, /* perhaps with {"error": ...}, which the viewer shows to the user */
    SYMBOL_API_MALFORMED,
    SYMBOL_API_NO_ROUTE, /* nothing was written */
};

/* `route` is "/symbolicate/v5", "/source/v1" or "/asm/v1". The request may hold anything. */
enum symbol_api_result symbol_api_answer(struct libraries *libraries, const char *route,
                                         const void *request, size_t size, struct json *answer);

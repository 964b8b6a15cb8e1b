/* A streaming JSON writer. It places the commas; the caller keeps brackets balanced and gives a key
 * before each value in an object. Strings may be any bytes: invalid UTF-8 becomes U+FFFD. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Takes the next stretch of output. After it returns false, nothing more is passed to it. */
typedef bool json_sink(void *context, const void *bytes, size_t size);

struct json {
    json_sink *sink;
    void *context;
    bool failed;
    bool needs_comma;
    size_t used;
    char buffer[64 * 1024];
};

void json_init(struct json *json, json_sink *sink, void *context);

/* A sink whose context is a FILE. */
bool json_write_to_stream(void *stream, const void *bytes, size_t size);

/* False if the sink has ever failed. */
bool json_flush(struct json *json);

void json_begin_object(struct json *json);
void json_end_object(struct json *json);
void json_begin_array(struct json *json);
void json_end_array(struct json *json);

/* Ends a top-level value with a newline. */
void json_end_line(struct json *json);

/* `key` must need no escaping. Returns `json`, for json_int(json_key(json, "pid"), pid). */
struct json *json_key(struct json *json, const char *key);

void json_null(struct json *json);
void json_bool(struct json *json, bool value);
void json_int(struct json *json, int64_t value);

/* NULL is written as null. */
void json_string(struct json *json, const char *text);

/* A number as a string, for values that may pass 2^53. */
void json_int_string(struct json *json, int64_t value);

/* Nanoseconds, as they are or as exact decimal milliseconds. TIME_UNKNOWN is written as null. */
void json_time(struct json *json, int64_t ns);
void json_milliseconds(struct json *json, int64_t ns);

/* A value, or a key with its value, that is JSON already. */
void json_raw(struct json *json, const char *text);

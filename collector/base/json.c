#include "collector/base/json.h"

#include <stdio.h>
#include <string.h>

#include "collector/base/memory.h"
#include "collector/base/text.h"
#include "collector/base/units.h"

enum {
    NUMBER_ROOM = 32,
    MILLISECOND_DIGITS = 6,
};

void json_init(struct json *json, json_sink *sink, void *context)
{
    json->sink = sink;
    json->context = context;
    json->failed = false;
    json->needs_comma = false;
    json->used = 0;
}

bool json_write_to_stream(void *stream, const void *bytes, size_t size)
{
    return fwrite(bytes, 1, size, stream) == size;
}

bool json_flush(struct json *json)
{
    if (json->used && !json->failed)
        json->failed = !json->sink(json->context, json->buffer, json->used);
    json->used = 0;
    return !json->failed;
}

static inline void put_char(struct json *json, char c)
{
    if (json->used == sizeof(json->buffer))
        json_flush(json);
    json->buffer[json->used++] = c;
}

static inline void put(struct json *json, const char *bytes, size_t size)
{
    while (size > sizeof(json->buffer) - json->used) {
        size_t part = sizeof(json->buffer) - json->used;

        memcpy(json->buffer + json->used, bytes, part);
        json->used += part;
        json_flush(json);
        bytes += part;
        size -= part;
    }
    memcpy(json->buffer + json->used, bytes, size);
    json->used += size;
}

static inline void begin_value(struct json *json)
{
    if (json->needs_comma)
        put_char(json, ',');
    json->needs_comma = true;
}

static void open_bracket(struct json *json, char bracket)
{
    begin_value(json);
    put_char(json, bracket);
    json->needs_comma = false;
}

static void close_bracket(struct json *json, char bracket)
{
    put_char(json, bracket);
    json->needs_comma = true;
}

void json_begin_object(struct json *json)
{
    open_bracket(json, '{');
}

void json_end_object(struct json *json)
{
    close_bracket(json, '}');
}

void json_begin_array(struct json *json)
{
    open_bracket(json, '[');
}

void json_end_array(struct json *json)
{
    close_bracket(json, ']');
}

void json_end_line(struct json *json)
{
    put_char(json, '\n');
    json->needs_comma = false;
}

struct json *json_key(struct json *json, const char *key)
{
    open_bracket(json, '"');
    put(json, key, strlen(key));
    put(json, "\":", 2);
    return json;
}

void json_raw(struct json *json, const char *text)
{
    begin_value(json);
    put(json, text, strlen(text));
}

void json_null(struct json *json)
{
    json_raw(json, "null");
}

void json_bool(struct json *json, bool value)
{
    json_raw(json, value ? "true" : "false");
}

/* Writes value / 10^decimals, without trailing zeros. */
static void put_decimal(struct json *json, int64_t value, int decimals)
{
    char digits[NUMBER_ROOM];
    char *end = digits + sizeof(digits);
    char *start = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;

    for (; decimals > 0; decimals--, rest /= 10) {
        if (start != end || rest % 10)
            *--start = (char)('0' + rest % 10);
    }
    if (start != end)
        *--start = '.';
    do {
        *--start = (char)('0' + rest % 10);
        rest /= 10;
    } while (rest);
    if (value < 0)
        *--start = '-';
    put(json, start, (size_t)(end - start));
}

void json_int(struct json *json, int64_t value)
{
    begin_value(json);
    put_decimal(json, value, 0);
}

void json_int_string(struct json *json, int64_t value)
{
    begin_value(json);
    put_char(json, '"');
    put_decimal(json, value, 0);
    put_char(json, '"');
}

void json_time(struct json *json, int64_t ns)
{
    if (ns == TIME_UNKNOWN)
        json_null(json);
    else
        json_int(json, ns);
}

void json_milliseconds(struct json *json, int64_t ns)
{
    if (ns == TIME_UNKNOWN) {
        json_null(json);
        return;
    }
    begin_value(json);
    put_decimal(json, ns, MILLISECOND_DIGITS);
}

static bool is_plain(char c)
{
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

/* Writes one character that is not plain, and returns how many bytes it took. Controls are all
 * escaped, C1 too, as JSON is often read in a terminal. */
static size_t put_special(struct json *json, const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    size_t size = text_character_size(text);
    char escape[sizeof("\\u0000")];

    if (!size) {
        put(json, "\\ufffd", sizeof(escape) - 1);
    } else if (*text == '"' || *text == '\\') {
        put_char(json, '\\');
        put_char(json, *text);
    } else if (size == 1 || (bytes[0] == 0xc2 && bytes[1] < 0xa0)) {
        snprintf(escape, sizeof(escape), "\\u%04x", bytes[size - 1]);
        put(json, escape, sizeof(escape) - 1);
    } else {
        put(json, text, size);
    }
    return MAX(size, 1);
}

void json_string(struct json *json, const char *text)
{
    if (!text) {
        json_null(json);
        return;
    }
    begin_value(json);
    put_char(json, '"');
    while (*text) {
        size_t plain = 0;

        while (is_plain(text[plain]))
            plain++;
        put(json, text, plain);
        text += plain;
        if (*text)
            text += put_special(json, text);
    }
    put_char(json, '"');
}

#include "cli/terminal.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/base/units.h"

#define PROGRESS_DELAY (300 * MILLISECOND)
#define PROGRESS_PERIOD (100 * MILLISECOND)

enum {
    PROGRESS_TEXT_WIDTH = 50,
    PROGRESS_BAR_WIDTH = 20,
    TABLE_GAP = 2,
    NARROWEST_TEXT = 16,
    WIDEST_TEXT = 80, /* that the other rows make room for */
    MAX_COLUMNS = 16
};

static bool is_capable_terminal(int fd)
{
    const char *term = getenv("TERM");

    return isatty(fd) && !(term && strcmp(term, "dumb") == 0);
}

static bool uses_colour(void)
{
    static int known = -1;

    if (known < 0) {
        const char *refusal = getenv("NO_COLOR");

        known = is_capable_terminal(STDOUT_FILENO) && !(refusal && *refusal);
    }
    return known;
}

static void put(enum style style, const char *text, size_t size)
{
    static const char *const codes[] = {
        [STYLE_STRONG] = "1", [STYLE_FAINT] = "2",    [STYLE_NAME] = "36",
        [STYLE_GOOD] = "32",  [STYLE_WARNING] = "33", [STYLE_BAD] = "1;31",
    };
    bool coloured = size && style != STYLE_PLAIN && uses_colour();

    if (coloured)
        printf("\033[%sm", codes[style]);
    fwrite(text, 1, size, stdout);
    if (coloured)
        fputs("\033[0m", stdout);
}

__attribute__((format(printf, 1, 0))) static char *format_printable(const char *format,
                                                                    va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;

    char *printable = text_printable(memory_check(text));

    free(text);
    return printable;
}

__attribute__((format(printf, 2, 0))) static void print(enum style style, const char *format,
                                                        va_list arguments)
{
    char *text = format_printable(format, arguments);

    put(style, text, strlen(text));
    free(text);
}

void terminal_print(enum style style, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print(style, format, arguments);
    va_end(arguments);
}

void terminal_line(enum style style, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print(style, format, arguments);
    va_end(arguments);
    putchar('\n');
}

size_t terminal_width(void)
{
    struct winsize size;

    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : SIZE_MAX;
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

size_t terminal_text_width(const char *text)
{
    size_t width = 0;

    for (; *text; text++)
        width += starts_character(*text);
    return width;
}

size_t terminal_fit(const char *text, size_t width)
{
    size_t size = 0;

    while (text[size] && (!starts_character(text[size]) || width--))
        size++;
    return size;
}

void terminal_print_within(size_t *room, enum style style, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *text = format_printable(format, arguments);
    size_t width = terminal_text_width(text);

    va_end(arguments);
    if (width <= *room) {
        put(style, text, strlen(text));
    } else if (*room) {
        put(style, text, terminal_fit(text, *room - 1));
        terminal_print(style, "%s", terminal_symbol("…", "~"));
    }
    *room -= MIN(width, *room);
    free(text);
}

void terminal_paragraph(enum style style, size_t column, const char *text)
{
    char *printable = text_printable(text);
    size_t width = MAX(terminal_width(), column + 2 * NARROWEST_TEXT) - column;

    for (const char *line = printable;;) {
        size_t size = terminal_fit(line, width);
        const char *space = line[size] ? memrchr(line, ' ', size + 1) : NULL;

        size = space ? (size_t)(space - line) : size + strcspn(line + size, " ");
        put(style, line, size);
        putchar('\n');
        if (!line[size])
            break;
        line += size + 1;
        printf("%*s", (int)column, "");
    }
    free(printable);
}

static bool takes_unicode(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *locale = getenv(variables[i]);

        if (locale && *locale)
            return strcasestr(locale, "utf");
    }
    return false;
}

const char *terminal_symbol(const char *unicode, const char *ascii)
{
    static int known = -1;

    if (known < 0)
        known = takes_unicode();
    return known ? unicode : ascii;
}

void terminal_bar(enum style style, double share, size_t width)
{
    static const char *const tips[] = {"▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
    size_t eighths = (size_t)(MAX(0, MIN(share, 1)) * (double)width * 8 + 0.5);

    for (size_t column = 0; column < width; column++) {
        size_t filled = MIN(eighths, 8);

        if (filled)
            terminal_print(style, "%s", terminal_symbol(tips[filled - 1], filled > 3 ? "#" : "."));
        else
            putchar(' ');
        eighths -= filled;
    }
}

static int64_t progress_due;
static bool progress_shown;

static void show_share(double share)
{
    fputc(' ', stderr);
    for (int column = 0; column < PROGRESS_BAR_WIDTH; column++) {
        bool is_done = column + 1 <= share * PROGRESS_BAR_WIDTH;

        fputs(is_done ? terminal_symbol("█", "#") : terminal_symbol("░", "."), stderr);
    }
    fprintf(stderr, " %.0f%%", 100 * share);
}

static void show_progress(const char *activity, uint64_t done, uint64_t total)
{
    int64_t now = monotonic_now();

    if (!progress_due)
        progress_due = is_capable_terminal(STDERR_FILENO) ? now + PROGRESS_DELAY : INT64_MAX;
    if (now < progress_due)
        return;
    progress_due = now + PROGRESS_PERIOD;
    progress_shown = true;

    char *printable = text_printable(activity);

    /* A line that wrapped could not be erased. */
    fprintf(stderr, "\r\033[K%.*s", (int)terminal_fit(printable, PROGRESS_TEXT_WIDTH), printable);
    free(printable);
    if (total)
        show_share((double)MIN(done, total) / (double)total);
}

const struct progress terminal_progress = {show_progress};

void terminal_progress_clear(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

void table_add(struct table *table, enum style style, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vec_push(&table->cells, (struct table_cell){format_printable(format, arguments), style});
    va_end(arguments);
}

static size_t measure_column(const struct table *table, size_t count, size_t column)
{
    size_t width = terminal_text_width(table->columns[column].heading);
    size_t of_overlong = terminal_width() == SIZE_MAX ? 0 : NARROWEST_TEXT;

    for (size_t i = column; i < table->cells.count; i += count) {
        size_t used = terminal_text_width(table->cells.items[i].text);

        width = MAX(width, used > WIDEST_TEXT ? of_overlong : used);
    }
    return width;
}

/* Returns how much of the terminal's width is left over. */
static size_t measure_columns(const struct table *table, size_t count, size_t *widths)
{
    size_t limit = terminal_width();
    size_t total = 0;

    for (size_t column = 0; column < count; column++) {
        widths[column] = measure_column(table, count, column);
        total += TABLE_GAP + widths[column];
    }
    for (; total > limit; total--) {
        size_t *widest = NULL;

        for (size_t column = 0; column < count; column++) {
            if (!table->columns[column].is_number && (!widest || widths[column] > *widest))
                widest = &widths[column];
        }
        if (!widest || *widest <= NARROWEST_TEXT)
            return 0;
        --*widest;
    }
    return limit - total;
}

/* A text that is wider than its column takes what it can of its row's `spare` width. */
static void print_cell(const struct table_column *column, size_t width, size_t *spare,
                       const char *text, enum style style)
{
    size_t used = terminal_text_width(text);
    size_t extra = used > width ? MIN(used - width, *spare) : 0;
    int padding = used < width ? (int)(width - used) : 0;
    bool is_last = !column[1].heading;

    *spare -= extra;
    width += extra;
    if (*text || !is_last)
        printf("%*s", TABLE_GAP + (column->is_number ? padding : 0), "");
    put(style, text, terminal_fit(text, used > width ? width - 1 : width));
    if (used > width)
        terminal_print(style, "%s", terminal_symbol("…", "~"));
    if (is_last)
        putchar('\n');
    else if (!column->is_number)
        printf("%*s", padding, "");
}

void table_print(struct table *table)
{
    size_t widths[MAX_COLUMNS];
    size_t count = 1;

    while (count < MAX_COLUMNS && table->columns[count].heading)
        count++;

    const size_t left_over = measure_columns(table, count, widths);
    size_t spare = 0;

    for (size_t i = 0; i < count; i++)
        print_cell(&table->columns[i], widths[i], &spare, table->columns[i].heading, STYLE_FAINT);
    for (size_t i = 0; i < table->cells.count; i++) {
        struct table_cell *cell = &table->cells.items[i];

        if (i % count == 0)
            spare = left_over;
        print_cell(&table->columns[i % count], widths[i % count], &spare, cell->text, cell->style);
        free(cell->text);
    }
    vec_free(&table->cells);
}

/* Prints help from the commands' own descriptions. */
#include <stdio.h>

#include "cli/command.h"

enum {
    HELP_COLUMN = 26,
    HELP_WIDTH = 80,
};

/* Ends a line that has reached HELP_COLUMN, and goes on in that column if the text is long. */
static void print_wrapped(const char *text)
{
    const size_t room = HELP_WIDTH - HELP_COLUMN;
    const char *space;

    while (strlen(text) > room && (space = memrchr(text, ' ', room + 1))) {
        printf("%.*s\n%*s", (int)(space - text), text, HELP_COLUMN, "");
        text = space + 1;
    }
    puts(text);
}

static void print_option(const struct option *option, size_t offset, void *context)
{
    (void)offset;
    (void)context;

    int width = option->letter ? printf("  -%c, --%s", option->letter, option->name)
                               : printf("      --%s", option->name);

    if (option->type != OPTION_FLAG)
        width += printf(" %s", option->value);
    if (width >= HELP_COLUMN - 1) {
        putchar('\n');
        width = 0;
    }
    printf("%*s", HELP_COLUMN - width, "");
    print_wrapped(option->help);
}

static void print_indented(const char *lines)
{
    while (*lines) {
        int size = (int)strcspn(lines, "\n");

        printf("  %.*s\n", size, lines);
        lines += size + (lines[size] != '\0');
    }
}

void command_print_help(const struct command *command)
{
    static const struct option help = {.name = "help", .letter = 'h', .help = "show this text"};

    printf("usage: ipcprof %s [OPTION...]", command->name);
    if (command->operands && *command->operands)
        printf(" %s", command->operands);
    printf("\n\n%s\noptions:\n", command->description);
    command_visit_options(command->options, 0, print_option, NULL);
    print_option(&help, 0, NULL);
    puts("\nexample:");
    print_indented(command->example);
}

void command_print_overview(void)
{
    static const char *const headings[] = {
        [TOPIC_RECORD] = "record",
        [TOPIC_ANALYSE] = "analyse",
        [TOPIC_EXCHANGE] = "export and import",
        [TOPIC_OTHER] = "other",
    };

    puts("usage: ipcprof COMMAND [ARGUMENT...]\n\n"
         "Tells which cross-process call was slow, and why.");
    for (size_t topic = 0; topic < COUNT_OF(headings); topic++) {
        printf("\n%s:\n", headings[topic]);
        for (const struct command *const *command = all_commands; *command; command++) {
            if ((*command)->topic == topic)
                printf("  %-12s%s\n", (*command)->name, (*command)->summary);
        }
    }
    puts("\nexample:\n"
         "  ipcprof record -- firefox-esr\n"
         "  ipcprof explain\n\n"
         "'ipcprof COMMAND --help' says more of each.");
}

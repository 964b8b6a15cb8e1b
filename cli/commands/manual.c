/* Writes the man page from the commands' own descriptions. */
#include <stdio.h>

#include "cli/command.h"

extern const struct command manual_command;

static const char opening[] =
    ".TH IPCPROF 1 \"\" \"ipcprof " IPCPROF_VERSION "\" \"User Commands\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "ipcprof \\- tell which cross\\-process call was slow, and why\n"
    ".SH SYNOPSIS\n"
    ".B ipcprof\n"
    ".I COMMAND\n"
    ".RI [ ARGUMENT ...]\n"
    ".SH DESCRIPTION\n"
    "ipcprof records the messages between the processes of a program, with no rebuild\n"
    "and no root, and traces each slow call to its cause.\n"
    ".PP\n"
    "A recording is\n"
    ".I " DEFAULT_RECORDING "\n"
    "unless another\n"
    ".I FILE\n"
    "is given.\n"
    "Results go to standard output, and progress and warnings to standard error.\n"
    "Every command takes\n"
    ".BR \\-\\-help .\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    "Unless a command says otherwise: 0, or 1 for a failure, or 2 for wrong usage.\n"
    ".SH SEE ALSO\n"
    ".BR perf (1),\n"
    "and the pages in\n"
    ".I share/doc/ipcprof\n"
    "under the prefix that ipcprof is installed in.\n";

/* Prints `size` bytes so that roff shows them as they are, and they can be pasted into a shell. */
static void print_escaped(const char *text, size_t size)
{
    static const char *const escapes[UINT8_MAX + 1] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };

    for (size_t i = 0; i < size; i++) {
        if (text[i] == '.' && (i == 0 || text[i - 1] == '\n'))
            fputs("\\&", stdout);
        if (escapes[(uint8_t)text[i]])
            fputs(escapes[(uint8_t)text[i]], stdout);
        else
            putchar(text[i]);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text, strlen(text));
    fputs(after, stdout);
}

/* A paragraph that is laid out with spaces keeps its lines. The others are filled. */
static void print_description(const char *text)
{
    while (*text) {
        const char *gap = strstr(text, "\n\n");
        size_t size = gap ? (size_t)(gap - text) + 1 : strlen(text);
        bool is_table = memmem(text, size, "  ", 2);

        fputs(is_table ? ".PP\n.nf\n" : ".PP\n", stdout);
        print_escaped(text, size);
        fputs(is_table ? ".fi\n" : "", stdout);
        text += size + (gap != NULL);
    }
}

static void print_option(const struct option *option, size_t offset, void *context)
{
    (void)offset;
    (void)context;

    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    print_between("\\fB\\-\\-", option->name, "\\fR");
    if (option->type != OPTION_FLAG)
        print_between(" \\fI", option->value, "\\fR");
    print_between("\n", option->help, "\n");
}

static void print_command(const struct command *command)
{
    printf(".SS ipcprof %s%s", command->name, command->options ? " [OPTION...]" : "");
    if (command->operands && *command->operands)
        print_between(" ", command->operands, "");
    print_between("\n\\fI", command->summary, "\\fR\n");
    print_description(command->description);
    command_visit_options(command->options, 0, print_option, NULL);
    print_between(".PP\nExample:\n.RS 2\n.nf\n", command->example, ".fi\n.RE\n");
}

static int run(int argc, char **argv)
{
    command_parse(&manual_command, argc, argv, NULL);
    fputs(opening, stdout);
    for (enum command_topic topic = 0; topic <= TOPIC_OTHER; topic++) {
        for (const struct command *const *command = all_commands; *command; command++) {
            if ((*command)->topic == topic)
                print_command(*command);
        }
    }
    fputs(closing, stdout);
    return EXIT_OK;
}

const struct command manual_command = {
    .name = "manual",
    .topic = TOPIC_OTHER,
    .summary = "print the man page",
    .description = "Prints the help of every command as one page of roff. An installation has it\n"
                   "as 'man ipcprof'.\n",
    .example = "ipcprof manual | man -l -\n",
    .run = run,
};

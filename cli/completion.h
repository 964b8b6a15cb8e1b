/* Completion scripts, written to standard output from the commands' own descriptions. */
#pragma once

#include "cli/command.h"

void completion_print_bash(void);
void completion_print_zsh(void);
void completion_print_fish(void);

/* What may be typed as an option's value. */
enum completion_value {
    COMPLETE_NO_VALUE,
    COMPLETE_ANYTHING,
    COMPLETE_CHOICE,
    COMPLETE_FILE,
    COMPLETE_FOLDER,
};

enum completion_value completion_value_of(const struct option *option);

/* Whether the first operand is one of a few words, as in "stats|calls [FILE]". */
bool completion_has_actions(const struct command *command);

/* Prints the first word of each alternative: "dump FILE|stop" gives "dump stop". */
void completion_print_words(const char *alternatives);

/* Prints text that stands between single quotes. A backslash goes before each of `special`. */
void completion_print_quoted(const char *text, const char *special);

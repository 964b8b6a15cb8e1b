/* The script is one call of _arguments for each command. It may be autoloaded or sourced. */
#include <stdio.h>

#include "cli/completion.h"

#define NEXT_SPEC " \\\n            '"

static void print_help_and_value(const struct option *option)
{
    enum completion_value value = completion_value_of(option);

    putchar('[');
    completion_print_quoted(option->help, "[]\\");
    putchar(']');
    if (value == COMPLETE_CHOICE) {
        printf(":%s:(", option->name);
        completion_print_words(option->value);
        putchar(')');
    } else if (value != COMPLETE_NO_VALUE) {
        putchar(':');
        completion_print_quoted(option->value, ":\\");
        printf(":%s", value == COMPLETE_FILE     ? "_files"
                      : value == COMPLETE_FOLDER ? "_files -/"
                                                 : " ");
    }
    putchar('\'');
}

static void print_option(const struct option *option, size_t offset, void *context)
{
    const char *repeats = option->type == OPTION_TEXTS ? "*" : "";
    bool is_flag = option->type == OPTION_FLAG;

    (void)offset;
    (void)context;

    printf(NEXT_SPEC "%s--%s%s", repeats, option->name, is_flag ? "" : "=");
    print_help_and_value(option);
    if (option->letter) {
        printf(NEXT_SPEC "%s-%c%s", repeats, option->letter, is_flag ? "" : "+");
        print_help_and_value(option);
    }
}

static void print_command(const struct command *command)
{
    printf("    %s)\n        _arguments -S '--help[show help]'", command->name);
    command_visit_options(command->options, 0, print_option, NULL);
    if (completion_has_actions(command)) {
        fputs(NEXT_SPEC "1:action:(", stdout);
        completion_print_words(command->operands);
        fputs(")'", stdout);
    }
    if (command->takes_command)
        fputs(NEXT_SPEC "(-)1:command:_command_names -e'" NEXT_SPEC "*::argument:_normal'", stdout);
    else if (command->max_operands > completion_has_actions(command))
        fputs(NEXT_SPEC "*:file:_files'", stdout);
    puts("\n        ;;");
}

void completion_print_zsh(void)
{
    puts("#compdef ipcprof\n"
         "\n"
         "_ipcprof() {\n"
         "    local -a names=(");
    for (const struct command *const *command = all_commands; *command; command++) {
        printf("        '%s:", (*command)->name);
        completion_print_quoted((*command)->summary, "\\");
        puts("'");
    }
    puts("    )\n"
         "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
         "        _describe command names\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    for (const struct command *const *command = all_commands; *command; command++)
        print_command(*command);
    puts("    esac\n"
         "}\n"
         "\n"
         "if [[ $funcstack[1] == _ipcprof ]]; then\n"
         "    _ipcprof \"$@\"\n"
         "else\n"
         "    compdef _ipcprof ipcprof\n"
         "fi");
}

/* The script is one `complete` line for each command, action list and option. */
#include <stdio.h>

#include "cli/completion.h"

static const char conditions[] =
    "function __ipcprof_wants_option\n"
    "    set -l words (commandline -opc)\n"
    "    test \"$words[2]\" = $argv[1]; and not contains -- -- $words\n"
    "end\n"
    "\n"
    "function __ipcprof_wants_program\n"
    "    set -l words (commandline -opc)\n"
    "    test \"$words[2]\" = $argv[1]; and contains -- -- $words\n"
    "end\n"
    "\n"
    "function __ipcprof_complete_program\n"
    "    set -l words (commandline -opc)\n"
    "    set -e words[1..(contains -i -- -- $words)]\n"
    "    set words (string escape -- $words) (commandline -ct)\n"
    "    complete -C \"$words\"\n"
    "end\n";

static void print_description(const char *text)
{
    fputs(" -d '", stdout);
    completion_print_quoted(text, "\\");
    puts("'");
}

static void print_option(const struct option *option, size_t offset, void *context)
{
    static const char *const values[] = {
        [COMPLETE_NO_VALUE] = "",
        [COMPLETE_ANYTHING] = " -x",
        [COMPLETE_CHOICE] = " -x -a '",
        [COMPLETE_FILE] = " -r -F",
        [COMPLETE_FOLDER] = " -x -a '(__fish_complete_directories)'",
    };
    const struct command *command = context;

    (void)offset;
    printf("complete -c ipcprof -n '__ipcprof_wants_option %s' -l %s", command->name, option->name);
    if (option->letter)
        printf(" -s %c", option->letter);
    fputs(values[completion_value_of(option)], stdout);
    if (option->type == OPTION_CHOICE) {
        completion_print_words(option->value);
        putchar('\'');
    }
    print_description(option->help);
}

static void print_command(const struct command *command)
{
    static const struct option help = {.name = "help", .help = "show help"};

    printf("\ncomplete -c ipcprof -n __fish_use_subcommand -f -a %s", command->name);
    print_description(command->summary);
    command_visit_options(command->options, 0, print_option, (void *)command);
    print_option(&help, 0, (void *)command);
    if (completion_has_actions(command)) {
        printf("complete -c ipcprof -n '__ipcprof_wants_option %s; and not "
               "__fish_seen_subcommand_from ",
               command->name);
        completion_print_words(command->operands);
        fputs("' -f -a '", stdout);
        completion_print_words(command->operands);
        puts("'");
    }
    if (command->takes_command) {
        printf("complete -c ipcprof -n '__ipcprof_wants_program %s' -f "
               "-a '(__ipcprof_complete_program)'\n",
               command->name);
    }
}

void completion_print_fish(void)
{
    fputs(conditions, stdout);
    for (const struct command *const *command = all_commands; *command; command++)
        print_command(*command);
}

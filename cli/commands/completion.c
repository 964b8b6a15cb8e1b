#include "cli/completion.h"

extern const struct command completion_command;

static const char *const shells[] = {"bash", "zsh", "fish", NULL};

static void (*const printers[])(void) = {
    completion_print_bash,
    completion_print_zsh,
    completion_print_fish,
};

static int run(int argc, char **argv)
{
    const char *shell = command_parse(&completion_command, argc, argv, NULL).items[0];

    for (size_t i = 0; i < COUNT_OF(printers); i++) {
        if (strcmp(shell, shells[i]) == 0) {
            printers[i]();
            return EXIT_OK;
        }
    }

    const char *meant = command_suggest(shell, shells);

    if (meant)
        return command_usage_error(&completion_command, "no shell '%s'; did you mean '%s'?", shell,
                                   meant);
    return command_usage_error(&completion_command, "no shell '%s'; use %s", shell,
                               completion_command.operands);
}

const struct command completion_command = {
    .name = "completion",
    .topic = TOPIC_OTHER,
    .summary = "print a script that completes commands and options in a shell",
    .operands = "bash|zsh|fish",
    .description = "An installation has these scripts where the shells look for them. Use this to\n"
                   "get completion from a build folder, or from a prefix of your own.\n",
    .example = "source <(ipcprof completion bash)\n"
               "ipcprof completion fish | source\n",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};

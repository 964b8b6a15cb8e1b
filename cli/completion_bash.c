/* The script is a table of each command's words, and a function that reads the line by it. */
#include <stdio.h>

#include "cli/completion.h"

/* bash splits words at = and :, so a value may come in pieces. An empty answer means any file. */
static const char reader[] =
    "_ipcprof() {\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} words='' runs='' option='' operands=0 ended='' at\n"
    "    local -A values=([--help]=none)\n"
    "    _ipcprof_describe \"${COMP_WORDS[COMP_CWORD > 1]}\"\n"
    "    for ((at = 2; at < COMP_CWORD; at++)); do\n"
    "        case ${COMP_WORDS[at]} in\n"
    "        =) ;;\n"
    "        :) ((++at)) ;;\n"
    "        --) ended=yes ;;\n"
    "        -*)\n"
    "            option=${COMP_WORDS[at]}\n"
    "            [[ ${values[$option]-none} != none ]] || option=''\n"
    "            ;;\n"
    "        *)\n"
    "            [[ $option ]] || ((++operands))\n"
    "            [[ $runs ]] && ((operands)) && break\n"
    "            option=''\n"
    "            ;;\n"
    "        esac\n"
    "    done\n"
    "\n"
    "    COMPREPLY=()\n"
    "    if [[ $option ]]; then\n"
    "        case ${values[$option]} in\n"
    "        file) ;;\n"
    "        folder) compopt +o default -o dirnames ;;\n"
    "        *)\n"
    "            compopt +o default\n"
    "            mapfile -t COMPREPLY < <(compgen -W \"${values[$option]}\" -- \"${word#=}\")\n"
    "            ;;\n"
    "        esac\n"
    "    elif [[ $runs && (operands -gt 0 || $ended || $word != -*) ]]; then\n"
    "        if declare -F _command_offset >/dev/null; then\n"
    "            _command_offset \"$at\"\n"
    "        elif ((!operands)); then\n"
    "            mapfile -t COMPREPLY < <(compgen -c -- \"$word\")\n"
    "        fi\n"
    "    elif [[ $word == -* && ! $ended ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"${!values[*]}\" -- \"$word\")\n"
    "    elif ((!operands)); then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
    "    fi\n"
    "}\n"
    "\n"
    "complete -o default -F _ipcprof ipcprof\n";

static void print_value(const struct option *option)
{
    static const char *const kinds[] = {
        [COMPLETE_NO_VALUE] = "none", [COMPLETE_ANYTHING] = "",     [COMPLETE_CHOICE] = "",
        [COMPLETE_FILE] = "file",     [COMPLETE_FOLDER] = "folder",
    };

    printf("='%s", kinds[completion_value_of(option)]);
    if (option->type == OPTION_CHOICE)
        completion_print_words(option->value);
    puts("'");
}

static void print_option(const struct option *option, size_t offset, void *context)
{
    (void)offset;
    (void)context;

    printf("        values[--%s]", option->name);
    print_value(option);
    if (option->letter) {
        printf("        values[-%c]", option->letter);
        print_value(option);
    }
}

void completion_print_bash(void)
{
    puts("# shellcheck shell=bash\n"
         "_ipcprof_describe() {\n"
         "    case $1 in");
    for (const struct command *const *command = all_commands; *command; command++) {
        printf("    %s)\n", (*command)->name);
        command_visit_options((*command)->options, 0, print_option, NULL);
        if (completion_has_actions(*command)) {
            fputs("        words='", stdout);
            completion_print_words((*command)->operands);
            puts("'");
        }
        printf("%s        ;;\n", (*command)->takes_command ? "        runs=yes\n" : "");
    }
    fputs("    *)\n"
          "        values[--version]='none'\n"
          "        words='help",
          stdout);
    for (const struct command *const *command = all_commands; *command; command++)
        printf(" %s", (*command)->name);
    puts("'\n"
         "        ;;\n"
         "    esac\n"
         "}\n");
    fputs(reader, stdout);
}

/* Turns the arguments of `ipcprof record` into what the capture and its destination need. */
#pragma once

#include "cli/command.h"
#include "collector/capture/capture.h"
#include "collector/control/destination.h"

struct record_plan {
    struct capture_options capture;
    struct destination_options destination;
    const char *control_url; /* or NULL */
    text_list trace_only;
    VEC(struct trigger) triggers;
};

extern const struct command record_command;
extern const struct option record_options[];

/* Exits for wrong usage. */
void record_plan_parse(struct record_plan *plan, int argc, char **argv);
void record_plan_free(struct record_plan *plan);

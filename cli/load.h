/* Opens a recording as a model, with every framework's resolver and progress on a terminal. */
#pragma once

#include "analysis/model/model.h"
#include "cli/command.h"
#include "cli/filter_options.h"

enum load_detail {
    LOAD_WITHOUT_TRACES, /* for a command that weighs no stacks */
    LOAD_WITH_TRACES,
};

/* Operand `index`, or the default recording if there are fewer. */
const char *load_path(struct operands operands, size_t index);

/* The recording that was last loaded, for a command that is offered to the user. */
const char *load_last_path(void);

/* Says why and returns NULL if it cannot. Release the model with model_destroy(). */
struct model *load_model(const char *path, enum load_detail detail);

/* The same for a command that keeps to what a filter chooses, and shows each id through
 * model_public_id(). The model may hold only the time around the filter's range. */
struct model *load_model_for(const char *path, enum load_detail detail,
                             const struct filter_options *filter);

struct trace_code;

/* The same without traces, and with the code that they ran. Release that with trace_code_destroy().
 */
struct model *load_model_and_code(const char *path, struct trace_code **code);

/* As load_model() for a small recording, which it takes over, with no progress shown and no traces.
 */
struct model *load_quietly(struct recording *recording);

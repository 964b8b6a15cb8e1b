#include "frameworks/mojo/locate/findings.h"
#include "lib/binary/search/references.h"

static const struct anchor anchors[] = {
    {"Send mojo message", "SendMojoMessage", read_send, true},
    {"Receive mojo sync reply", "the end of a sync SendMojoMessage", read_sync_end, true},
    {" rejected by interface ", "HandleIncomingMessage", read_handler, false},
};

/* The first has been among the errors of validation since before there were any trace statements.
 */
bool mojo_is_in(struct image *image)
{
    const char *const texts[] = {"VALIDATION_ERROR_MESSAGE_HEADER_INVALID_FLAGS", anchors[0].text};

    return references_first_string(image, texts, COUNT_OF(texts)) < COUNT_OF(texts);
}

bool mojo_locate(struct image *image, struct probe_plan *plan, struct error *error)
{
    struct findings findings = {.image = image, .plan = plan, .buffer_offset = OFFSET_UNKNOWN};
    bool found = anchors_read(image, anchors, COUNT_OF(anchors), &findings, error);

    vec_free(&findings.sends);
    if (!found)
        plan_free(plan);
    return found;
}

/* Turns what MessageChannel does into events, for probes in a stock libxul and for the calls in a
 * patched source tree alike. All of it is safe with the channel's monitor held. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct ipdl_message {
    uint64_t channel; /* the two halves of mMessageChannelId, XORed */
    int64_t seqno;
    uint32_t type;
    uint32_t flags; /* the header's, or at least IPDL_SYNC and IPDL_REPLY */
    uint32_t bytes;
    uint32_t name; /* an ipcprof_name, or 0 for the collector to look the type up */
};

/* Says that hooks report this process's calls from now on, so the wire need not infer them. */
void ipdl_hooks_set_active(bool active);
bool ipdl_hooks_active(void);

/* Any message as it is handed to the link: it begins a call if it is a sync request. `site` is the
 * return address of the caller of a sync Send, or 0. */
void ipdl_hook_send(const struct ipdl_message *message, uintptr_t site);
void ipdl_hook_call_end(const struct ipdl_message *request, bool got_reply);

void ipdl_hook_arrive(const struct ipdl_message *message);
void ipdl_hook_handle_begin(const struct ipdl_message *message);
void ipdl_hook_handle_end(const struct ipdl_message *message);

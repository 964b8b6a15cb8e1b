/* A traced thread tells the model what should happen to it next, through a prctl() that the real
 * kernel refuses. So accidents strike at known places, however loaded the machine is. */
#pragma once

#include <stdbool.h>
#include <sys/prctl.h>

enum {
    CUE_PRCTL = 0x50544d44
};

enum cue {
    CUE_NONE,
    CUE_OVERFLOW,        /* the CPU loses the next steps, and writes an OVF */
    CUE_FLOOD,           /* the buffer fills before anyone can read it, in the middle of a packet */
    CUE_SILENT_FLOOD,    /* the same, and the record that says so is lost */
    CUE_VIRTUAL_MACHINE, /* the packets up to the next pause are flagged as partial */
};

/* Returns whether the thread is being traced. */
static inline bool cue_model(enum cue cue)
{
    volatile long traced = 0;

    prctl(CUE_PRCTL, cue, &traced, 0, 0);
    return traced;
}

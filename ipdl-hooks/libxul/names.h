/* The names of a libxul's messages. They exist only as the cases of one generated function,
 * IPC::StringFromIPCMessageType, so that function is interpreted. Nothing in the file is run. */
#pragma once

#include "lib/base/vec.h"
#include "lib/binary/image.h"

/* What Gecko calls a type that its table lacks. */
#define IPDL_UNKNOWN_NAME "<unknown IPC msg name>"

struct ipdl_names;

/* Fails if the function is not found or cannot be followed. The image must outlive the result. */
struct ipdl_names *ipdl_names_open(struct image *image, struct error *error);
void ipdl_names_close(struct ipdl_names *names);

/* Such as "PContent::Msg_Shutdown", or NULL. It lasts as long as the image. */
const char *ipdl_names_find(const struct ipdl_names *names, uint32_t type);

/* The address of that text in the image, or 0. */
uint64_t ipdl_names_address(const struct ipdl_names *names, uint32_t type);

/* Every type that has a name, in order. */
const u32_vec *ipdl_names_types(struct ipdl_names *names);

/* Gecko's generator leaves out of its table each message whose name ends in "End", and so gives the
 * later ones of that protocol the wrong names. Returns such a message of `name`'s protocol, or
 * NULL. */
const char *ipdl_names_omitted(struct ipdl_names *names, const char *name);

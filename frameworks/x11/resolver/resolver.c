#include "frameworks/common/resolver/link.h"
#include "frameworks/common/resolver/peers.h"
#include "frameworks/x11/x11.h"

const struct link_resolver x11_link_resolver = EXCHANGE_RESOLVER(FRAMEWORK_X11, "x11");
const struct capture_resolver x11_capture_resolver = PEERS_RESOLVER(FRAMEWORK_X11);

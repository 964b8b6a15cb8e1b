#include "frameworks/common/resolver/link.h"
#include "frameworks/common/resolver/peers.h"
#include "frameworks/wayland/wayland.h"

const struct link_resolver wayland_link_resolver = EXCHANGE_RESOLVER(FRAMEWORK_WAYLAND, "wayland");
const struct capture_resolver wayland_capture_resolver = PEERS_RESOLVER(FRAMEWORK_WAYLAND);

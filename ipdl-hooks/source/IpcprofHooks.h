// Added by `ipcprof ipdl patch`, and removed by `ipcprof ipdl patch --undo`.
//
// Tells ipcprof what MessageChannel does. The entry point is a weak symbol, so the build links
// nothing, and outside `ipcprof record` a hook is one test of a null pointer. A hook does not
// block, allocate or send, so the channel's monitor may be held.
//
// Patched builds outlive ipcprof's releases: a change to the numbers or the layout here needs an
// entry point with a new name.
#ifndef IpcprofHooks_h
#define IpcprofHooks_h

#include <stdint.h>
#include <string.h>

enum ipcprof_ipdl_moment {
    IPCPROF_IPDL_SEND = 0, // of any message; a sync request begins a call
    IPCPROF_IPDL_CALL_REPLIED = 1,
    IPCPROF_IPDL_CALL_FAILED = 2,
    IPCPROF_IPDL_ARRIVE = 3,
    IPCPROF_IPDL_HANDLE_BEGIN = 4,
    IPCPROF_IPDL_HANDLE_END = 5,
};

struct ipcprof_ipdl_message {
    uint64_t channel;
    int64_t seqno;
    const char *name;
    const void *site; // the return address of a sync Send, or null
    uint32_t type;
    uint32_t bytes;
    uint8_t is_sync;
    uint8_t is_reply;
    uint8_t is_compressed;
};

#ifdef __cplusplus

#if defined(__linux__) && defined(__x86_64__)
extern "C" __attribute__((weak, visibility("default"))) void
ipcprof_ipdl_hooks_v1(uint32_t moment, const ipcprof_ipdl_message *message);
#define IPCPROF_CALLER __builtin_return_address(0)
#else
static void (*const ipcprof_ipdl_hooks_v1)(uint32_t, const ipcprof_ipdl_message *) = nullptr;
#define IPCPROF_CALLER nullptr
#endif

namespace ipcprof
{

// Keeps what there is to say of a message, which may be gone before its last moment.
class Hook
{
  public:
    template <typename Id, typename Message>
    Hook(const Id &channel, const Message &message, const void *site = nullptr)
    {
        uint64_t halves[2];
        static_assert(sizeof(Id) == sizeof(halves), "a channel's id is a UUID");

        if (!ipcprof_ipdl_hooks_v1) {
            return;
        }
        memcpy(halves, &channel, sizeof(halves));
        mMessage.channel = halves[0] ^ halves[1];
        mMessage.seqno = message.seqno();
        mMessage.name = message.name();
        mMessage.site = site;
        mMessage.type = message.type();
        mMessage.bytes = static_cast<uint32_t>(message.size());
        mMessage.is_sync = message.is_sync();
        mMessage.is_reply = message.is_reply();
        mMessage.is_compressed = message.compress_type() != Message::COMPRESSION_NONE;
    }

    Hook(const Hook &) = delete;
    Hook &operator=(const Hook &) = delete;

    void Report(ipcprof_ipdl_moment moment) const
    {
        if (ipcprof_ipdl_hooks_v1) {
            ipcprof_ipdl_hooks_v1(moment, &mMessage);
        }
    }

  private:
    ipcprof_ipdl_message mMessage = {};
};

// An async message, or the reply to a sync one.
template <typename Id, typename Message> void Send(const Id &channel, const Message &message)
{
    Hook(channel, message).Report(IPCPROF_IPDL_SEND);
}

template <typename Id, typename Message> void Arrive(const Id &channel, const Message &message)
{
    Hook(channel, message).Report(IPCPROF_IPDL_ARRIVE);
}

// Lasts while a sync request waits. The call has failed unless Replied() was reached.
class CallGuard
{
  public:
    template <typename Id, typename Message>
    CallGuard(const Id &channel, const Message &request, const void *site)
        : mHook(channel, request, site)
    {
        mHook.Report(IPCPROF_IPDL_SEND);
    }

    ~CallGuard()
    {
        mHook.Report(mEnd);
    }

    void Replied()
    {
        mEnd = IPCPROF_IPDL_CALL_REPLIED;
    }

  private:
    Hook mHook;
    ipcprof_ipdl_moment mEnd = IPCPROF_IPDL_CALL_FAILED;
};

// Lasts while a message's handler runs.
class DispatchGuard
{
  public:
    template <typename Id, typename Message>
    DispatchGuard(const Id &channel, const Message &message) : mHook(channel, message)
    {
        mHook.Report(IPCPROF_IPDL_HANDLE_BEGIN);
    }

    ~DispatchGuard()
    {
        mHook.Report(IPCPROF_IPDL_HANDLE_END);
    }

  private:
    Hook mHook;
};

} // namespace ipcprof

#endif // __cplusplus
#endif // IpcprofHooks_h

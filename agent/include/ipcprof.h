/* ipcprof's marker API. Link with -lipcprof; docs/api.md is the manual.
 *
 * A message is a (channel, id) pair that both of its ends know. A channel runs one way, from sender
 * to receiver, and a reply carries its request's pair. A pair may be used again once its message is
 * done. A status is 0 for success.
 *
 * No function here can fail, changes errno, or needs set-up. All are safe in any thread, in a
 * signal handler and after fork. While nothing records, a marker is one inline test.
 *
 * Define IPCPROF_DISABLE to compile all of it out; the library is then not needed. */
#ifndef IPCPROF_H
#define IPCPROF_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint32_t ipcprof_name;
typedef uint64_t ipcprof_cause;

#define IPCPROF_INLINE_ static __inline__ __attribute__((__always_inline__, __unused__))

#ifndef IPCPROF_DISABLE

#pragma GCC visibility push(default)

/* Copies `text`. The result is valid for the life of the process, and after fork. */
ipcprof_name ipcprof_intern(const char *text);

/* A channel's number, which is the same in every process. */
uint64_t ipcprof_channel(const char *protocol, uint64_t instance);

/* The sender: an async message, or a call that blocks this thread until its end. */
void ipcprof_send(uint64_t channel, uint64_t id, ipcprof_name name, uint32_t bytes);
void ipcprof_call_begin(uint64_t channel, uint64_t id, ipcprof_name name, uint32_t bytes);
void ipcprof_call_end(uint64_t channel, uint64_t id, int status);

/* The transport, all optional and on any thread: around the write, and after the read. */
void ipcprof_transfer_begin(uint64_t channel, uint64_t id);
void ipcprof_transfer_end(uint64_t channel, uint64_t id);
void ipcprof_arrive(uint64_t channel, uint64_t id);

/* The receiver. The reply may come after the handler has ended, and from another thread. */
void ipcprof_handle_begin(uint64_t channel, uint64_t id, ipcprof_name name);
void ipcprof_reply(uint64_t channel, uint64_t id, uint32_t bytes, int status);
void ipcprof_handle_end(uint64_t channel, uint64_t id);

/* A stretch of this thread's time that deserves the detail that calls and handlers get. */
void ipcprof_window_begin(ipcprof_name name);
void ipcprof_window_end(void);

/* Labels for the timeline: an instant, a stretch of this thread's time, and a process's gauge. */
void ipcprof_mark(ipcprof_name name);
void ipcprof_span_begin(ipcprof_name name);
void ipcprof_span_end(void);
void ipcprof_counter(ipcprof_name name, int64_t value);

/* Names to show instead of the kernel's. */
void ipcprof_thread_name(const char *text);
void ipcprof_process_name(const char *text);

/* Carries a cause over a thread hop. Save a token where the work is posted; what the other thread
 * sends between begin and end is then a child of the message that was being handled there. */
ipcprof_cause ipcprof_cause_save(void);
void ipcprof_cause_begin(ipcprof_cause cause);
void ipcprof_cause_end(void);

/* Read it through ipcprof_enabled(). */
extern const volatile uint32_t *ipcprof_switch;

#pragma GCC visibility pop

/* Whether markers are being recorded, for a caller whose arguments are costly to work out. */
IPCPROF_INLINE_ int ipcprof_enabled(void)
{
    return __builtin_expect(*ipcprof_switch != 0, 0) != 0;
}

/* The empty statement prevents a tail call, which would hide the call site. */
#define IPCPROF_CALL_(call)       \
    if (ipcprof_enabled()) {      \
        call;                     \
        __asm__ __volatile__(""); \
    }

#else /* IPCPROF_DISABLE */

#define IPCPROF_CALL_(call)

IPCPROF_INLINE_ int ipcprof_enabled(void)
{
    return 0;
}

IPCPROF_INLINE_ ipcprof_name ipcprof_intern(const char *text)
{
    (void)text;
    return 0;
}

IPCPROF_INLINE_ uint64_t ipcprof_channel(const char *protocol, uint64_t instance)
{
    (void)protocol;
    return instance;
}

IPCPROF_INLINE_ void ipcprof_thread_name(const char *text)
{
    (void)text;
}

IPCPROF_INLINE_ void ipcprof_process_name(const char *text)
{
    (void)text;
}

IPCPROF_INLINE_ ipcprof_cause ipcprof_cause_save(void)
{
    return 0;
}

#endif /* IPCPROF_DISABLE */

/* Each marker is also a macro that tests the switch before it calls. Its arguments are evaluated
 * exactly once, whether or not anything records. */
#ifndef IPCPROF_NO_INLINE

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-unused-parameters) */
#define IPCPROF_WRAP_(marker, parameters, arguments)           \
    IPCPROF_INLINE_ void ipcprof_##marker##_inline_ parameters \
    {                                                          \
        IPCPROF_CALL_(ipcprof_##marker arguments)              \
    }

/* clang-format off */
IPCPROF_WRAP_(send, (uint64_t c, uint64_t i, ipcprof_name n, uint32_t b), (c, i, n, b))
IPCPROF_WRAP_(call_begin, (uint64_t c, uint64_t i, ipcprof_name n, uint32_t b), (c, i, n, b))
IPCPROF_WRAP_(call_end, (uint64_t c, uint64_t i, int s), (c, i, s))
IPCPROF_WRAP_(transfer_begin, (uint64_t c, uint64_t i), (c, i))
IPCPROF_WRAP_(transfer_end, (uint64_t c, uint64_t i), (c, i))
IPCPROF_WRAP_(arrive, (uint64_t c, uint64_t i), (c, i))
IPCPROF_WRAP_(handle_begin, (uint64_t c, uint64_t i, ipcprof_name n), (c, i, n))
IPCPROF_WRAP_(reply, (uint64_t c, uint64_t i, uint32_t b, int s), (c, i, b, s))
IPCPROF_WRAP_(handle_end, (uint64_t c, uint64_t i), (c, i))
IPCPROF_WRAP_(window_begin, (ipcprof_name n), (n))
IPCPROF_WRAP_(window_end, (void), ())
IPCPROF_WRAP_(mark, (ipcprof_name n), (n))
IPCPROF_WRAP_(span_begin, (ipcprof_name n), (n))
IPCPROF_WRAP_(span_end, (void), ())
IPCPROF_WRAP_(counter, (ipcprof_name n, int64_t v), (n, v))
IPCPROF_WRAP_(cause_begin, (ipcprof_cause c), (c))
IPCPROF_WRAP_(cause_end, (void), ())
/* NOLINTEND(bugprone-macro-parentheses, misc-unused-parameters) */

#pragma GCC diagnostic pop
/* clang-format on */

#define ipcprof_send(...) ipcprof_send_inline_(__VA_ARGS__)
#define ipcprof_call_begin(...) ipcprof_call_begin_inline_(__VA_ARGS__)
#define ipcprof_call_end(...) ipcprof_call_end_inline_(__VA_ARGS__)
#define ipcprof_transfer_begin(...) ipcprof_transfer_begin_inline_(__VA_ARGS__)
#define ipcprof_transfer_end(...) ipcprof_transfer_end_inline_(__VA_ARGS__)
#define ipcprof_arrive(...) ipcprof_arrive_inline_(__VA_ARGS__)
#define ipcprof_handle_begin(...) ipcprof_handle_begin_inline_(__VA_ARGS__)
#define ipcprof_reply(...) ipcprof_reply_inline_(__VA_ARGS__)
#define ipcprof_handle_end(...) ipcprof_handle_end_inline_(__VA_ARGS__)
#define ipcprof_window_begin(...) ipcprof_window_begin_inline_(__VA_ARGS__)
#define ipcprof_window_end() ipcprof_window_end_inline_()
#define ipcprof_mark(...) ipcprof_mark_inline_(__VA_ARGS__)
#define ipcprof_span_begin(...) ipcprof_span_begin_inline_(__VA_ARGS__)
#define ipcprof_span_end() ipcprof_span_end_inline_()
#define ipcprof_counter(...) ipcprof_counter_inline_(__VA_ARGS__)
#define ipcprof_cause_begin(...) ipcprof_cause_begin_inline_(__VA_ARGS__)
#define ipcprof_cause_end() ipcprof_cause_end_inline_()

#endif /* IPCPROF_NO_INLINE */

#ifdef __cplusplus
} /* extern "C" */

/* Scope guards: each begins where it is declared and ends with its scope. */
namespace ipcprof
{

class Scope
{
  public:
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;

  protected:
    Scope() = default;
    ~Scope() = default;
};

class Call : Scope
{
  public:
    /* Always inlined, so that the call site is the guard's own. */
    __attribute__((__always_inline__))
    Call(uint64_t channel, uint64_t id, ipcprof_name name, uint32_t bytes = 0)
        : channel_(channel), id_(id)
    {
        ipcprof_call_begin(channel, id, name, bytes);
    }
    ~Call()
    {
        ipcprof_call_end(channel_, id_, status_);
    }
    void set_status(int status)
    {
        status_ = status;
    }

  private:
    uint64_t channel_;
    uint64_t id_;
    int status_ = 0;
};

class Handler : Scope
{
  public:
    Handler(uint64_t channel, uint64_t id, ipcprof_name name) : channel_(channel), id_(id)
    {
        ipcprof_handle_begin(channel, id, name);
    }
    ~Handler()
    {
        ipcprof_handle_end(channel_, id_);
    }
    void reply(uint32_t bytes = 0, int status = 0) const
    {
        ipcprof_reply(channel_, id_, bytes, status);
    }

  private:
    uint64_t channel_;
    uint64_t id_;
};

class Window : Scope
{
  public:
    explicit Window(ipcprof_name name)
    {
        ipcprof_window_begin(name);
    }
    ~Window()
    {
        ipcprof_window_end();
    }
};

class Span : Scope
{
  public:
    explicit Span(ipcprof_name name)
    {
        ipcprof_span_begin(name);
    }
    ~Span()
    {
        ipcprof_span_end();
    }
};

class Cause : Scope
{
  public:
    explicit Cause(ipcprof_cause cause)
    {
        ipcprof_cause_begin(cause);
    }
    ~Cause()
    {
        ipcprof_cause_end();
    }
};

} /* namespace ipcprof */
#endif /* __cplusplus */

#endif /* IPCPROF_H */

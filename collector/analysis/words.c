#include "collector/analysis/words.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "collector/base/text.h"

struct words words_format(const char *format, ...)
{
    struct words words;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(words.text, sizeof(words.text), format, arguments);
    va_end(arguments);
    return words;
}

struct words words_process(const struct model *model, uint32_t process)
{
    return words_format("%.100s (pid %d)", model_process_name(model, process),
                        model->catalog->processes.items[process].pid);
}

struct words words_thread_briefly(const struct model *model, uint32_t thread)
{
    const char *process = model_process_name(model, model_process_of(model, thread));
    const char *name = model_thread_name(model, thread);

    if (model_is_main_thread(model, thread) || strcmp(process, name) == 0)
        return words_format("%.100s", process);
    return words_format("%.100s/%.100s", process, name);
}

struct words words_thread(const struct model *model, uint32_t thread)
{
    if (model_is_main_thread(model, thread))
        return words_process(model, model_process_of(model, thread));
    return words_format("%s (pid %d, tid %d)", words_thread_briefly(model, thread).text,
                        catalog_process_of(model->catalog, thread)->pid,
                        model->catalog->threads.items[thread].tid);
}

struct words words_number(uint64_t number)
{
    struct words words;
    char digits[24];
    int count = snprintf(digits, sizeof(digits), "%" PRIu64, number);
    char *end = words.text;

    for (int i = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    *end = '\0';
    return words;
}

struct words words_count(uint64_t count, const char *noun)
{
    return words_format("%s %s%s", words_number(count).text, noun, count == 1 ? "" : "s");
}

struct words words_moment(int64_t time)
{
    return words_format("%.3fs", (double)time / (double)SECOND);
}

static bool ends_with(const char *start, const char *end, const char *suffix)
{
    size_t size = strlen(suffix);

    return (size_t)(end - start) >= size && memcmp(end - size, suffix, size) == 0;
}

/* Whether the bracket at `at` is part of a name, rather than the start of arguments. */
static bool is_in_name(const char *name, const char *at)
{
    return at == name || at[-1] == ':' || at[-1] == ' ' || ends_with(name, at, "operator") ||
           ends_with(name, at, "operator<");
}

struct words words_function(const struct model *model, uint32_t stack)
{
    const char *name = catalog_text(model->catalog, catalog_leaf(model->catalog, stack)->name);
    struct words words;
    size_t size = 0;
    size_t depth = 0;

    for (const char *at = name; *at && size < sizeof(words.text) / 3; at++) {
        if (depth)
            depth += (size_t)((*at == '<' || *at == '(') - (*at == '>' || *at == ')'));
        else if ((*at == '<' || *at == '(') && !is_in_name(name, at))
            depth = 1;
        else
            words.text[size++] = *at;
    }
    if (ends_with(words.text, words.text + size, " const"))
        size -= strlen(" const");
    words.text[size] = '\0';
    return words;
}

static bool is_system_frame(const struct catalog *catalog, const struct frame *frame)
{
    static const char *const prefixes[] = {"libc.so",  "libc-",      "libpthread", "libstdc++",
                                           "ld-linux", "libipcprof", "[vdso]",     "linux-vdso"};
    const char *path = catalog_text(catalog, catalog->libraries.items[frame->library].path);

    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(text_basename(path), prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

struct words words_place(const struct model *model, uint32_t stack, int syscall)
{
    const struct catalog *catalog = model->catalog;
    uint32_t entry = 0; /* the function through which the program entered the system's code */
    uint32_t own = stack;

    while (own && is_system_frame(catalog, catalog_leaf(catalog, own))) {
        const char *library = catalog_text(
            catalog, catalog->libraries.items[catalog_leaf(catalog, own)->library].path);

        if (!strstr(library, "libipcprof"))
            entry = own;
        own = catalog->stacks.items[own].caller;
    }
    if (own && !catalog_leaf(catalog, own)->library && entry)
        own = 0;
    else if (!own)
        entry = stack;

    const char *call = syscall_name(syscall);
    struct words first = words_function(model, entry);

    if (call && (!entry || strstr(first.text, "+0x") || strcmp(first.text, "syscall") == 0))
        first = words_format("%s", call);
    else if (call && !strstr(first.text, call))
        first = words_format("%s (%s)", first.text, call);
    else if (!entry)
        return own ? words_function(model, own) : words_format("an unknown place");
    return own ? words_format("%s, called from %s", first.text, words_function(model, own).text)
               : first;
}

const char *syscall_name(int syscall)
{
#define CALL(name) [SYS_##name] = #name
    static const char *const names[] = {
        CALL(read),
        CALL(write),
        CALL(open),
        CALL(close),
        CALL(stat),
        CALL(fstat),
        CALL(poll),
        CALL(mmap),
        CALL(mprotect),
        CALL(munmap),
        CALL(brk),
        CALL(ioctl),
        CALL(pread64),
        CALL(pwrite64),
        CALL(readv),
        CALL(writev),
        CALL(access),
        CALL(select),
        CALL(sched_yield),
        CALL(mremap),
        CALL(msync),
        CALL(madvise),
        CALL(pause),
        CALL(nanosleep),
        CALL(sendfile),
        CALL(connect),
        CALL(accept),
        CALL(sendto),
        CALL(recvfrom),
        CALL(sendmsg),
        CALL(recvmsg),
        CALL(clone),
        CALL(fork),
        CALL(vfork),
        CALL(execve),
        CALL(wait4),
        CALL(semop),
        CALL(msgsnd),
        CALL(msgrcv),
        CALL(fcntl),
        CALL(flock),
        CALL(fsync),
        CALL(fdatasync),
        CALL(truncate),
        CALL(ftruncate),
        CALL(rename),
        CALL(mkdir),
        CALL(rmdir),
        CALL(unlink),
        CALL(rt_sigtimedwait),
        CALL(rt_sigsuspend),
        CALL(sync),
        CALL(readahead),
        CALL(futex),
        CALL(io_getevents),
        CALL(getdents64),
        CALL(restart_syscall),
        CALL(semtimedop),
        CALL(clock_nanosleep),
        CALL(epoll_wait),
        CALL(mq_timedsend),
        CALL(mq_timedreceive),
        CALL(waitid),
        CALL(openat),
        CALL(mkdirat),
        CALL(newfstatat),
        CALL(unlinkat),
        CALL(renameat),
        CALL(pselect6),
        CALL(ppoll),
        CALL(splice),
        CALL(sync_file_range),
        CALL(epoll_pwait),
        CALL(fallocate),
        CALL(accept4),
        CALL(preadv),
        CALL(pwritev),
        CALL(recvmmsg),
        CALL(syncfs),
        CALL(sendmmsg),
        CALL(getrandom),
        CALL(membarrier),
        CALL(copy_file_range),
        CALL(statx),
        CALL(io_uring_enter),
        CALL(clone3),
        CALL(epoll_pwait2),
    };
#undef CALL

    return syscall >= 0 && (size_t)syscall < COUNT_OF(names) ? names[syscall] : NULL;
}

void sentence_add(sentence *text, const char *format, ...)
{
    va_list arguments;
    size_t size = 255;

    do {
        vec_reserve(text, text->count + size + 1);
        va_start(arguments, format);
        size = (size_t)vsnprintf(text->items + text->count, text->capacity - text->count, format,
                                 arguments);
        va_end(arguments);
    } while (text->count + size >= text->capacity);
    text->count += size;
}

// One call through the C++ scope guards, whose handler is left by an exception.
#include <ipcprof.h>

#include <stdexcept>

int main()
{
    const uint64_t channel = ipcprof_channel("guards", 1);
    const ipcprof_name name = ipcprof_intern("Guarded");
    ipcprof::Call call(channel, 1, name, 10);

    try {
        ipcprof::Handler handler(channel, 1, name);
        ipcprof::Cause cause(ipcprof_cause_save());
        ipcprof::Window window(ipcprof_intern("window"));
        ipcprof::Span span(ipcprof_intern("span"));

        handler.reply(20);
        throw std::runtime_error("leaves every scope");
    } catch (const std::runtime_error &) {
        call.set_status(0);
    }
    return 0;
}

/* The content process loads a page. Every slow call looks the same from here: the thread just waits
 * in recv(). The cause is in another process each time. */
#include <ipcprof.h>

#include "ipc.h"
#include "processes.h"

enum {
    WORDS = 12,
    SHAPES = 20,
    LAYERS = 40,
    FRAMEBUFFER_TILES = 400,
};

/* Slow because of a lock: the browser's disk thread holds the cookie jar. */
static void read_cookies(void)
{
    ipc_call(BROWSER, COOKIES_SAVE, 0);
    ipc_call(BROWSER, COOKIES_GET, 0);
}

/* Slow because of a nested call: the browser asks the GPU process, which waits for the monitor. */
static void read_screen_size(void)
{
    ipc_call(BROWSER, SCREEN_GET_INFO, 0);
}

/* Healthy, for comparison. */
static void lay_out_text(void)
{
    ipcprof_name counter = ipcprof_intern("Line width");
    int32_t width = 0;

    for (int32_t word = 1; word <= WORDS; word++) {
        width += ipc_call(BROWSER, FONT_MEASURE, word);
        ipcprof_counter(counter, width);
    }
}

/* Slow because of a queue: the call itself is trivial, but the browser's updates are ahead
 * of it. */
static void scroll_and_draw(void)
{
    ipc_call(BROWSER, PAGE_SCROLL, LAYERS);
    ipc_call(GPU, CANVAS_GET_ERROR, 0);
    for (int32_t shape = 0; shape < SHAPES; shape++)
        ipc_send(GPU, CANVAS_DRAW, shape);
}

/* Slow because of its handler, which spends its time in memcpy(). */
static void take_screenshot(void)
{
    ipc_call(GPU, CANVAS_READ_PIXELS, FRAMEBUFFER_TILES);
}

void content_main(void)
{
    ipcprof_span_begin(ipcprof_intern("Load page"));
    read_cookies();
    read_screen_size();
    lay_out_text();
    ipcprof_span_end();
    ipcprof_mark(ipcprof_intern("First paint"));

    ipcprof_span_begin(ipcprof_intern("Run scripts"));
    scroll_and_draw();
    take_screenshot();
    ipcprof_span_end();
}

/* The browser process owns the cookies, the fonts and the windows. */
#include <err.h>
#include <ipcprof.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "ipc.h"
#include "processes.h"

enum {
    SLOW_DISK_MICROSECONDS = 45000,
    GLYPH_WIDTH = 8,
};

static pthread_mutex_t cookie_jar = PTHREAD_MUTEX_INITIALIZER;
static int32_t cookie_count = 3;

/* The mistake: it holds the jar for as long as the disk takes. */
static void *write_cookies_to_disk(void *started)
{
    ipcprof_thread_name("disk");
    ipcprof_window_begin(ipcprof_intern("Write cookies"));
    pthread_mutex_lock(&cookie_jar);
    sem_post(started);
    usleep(SLOW_DISK_MICROSECONDS);
    pthread_mutex_unlock(&cookie_jar);
    ipcprof_window_end();
    return NULL;
}

static int32_t save_cookies(int32_t unused __attribute__((unused)))
{
    static sem_t started;
    pthread_t disk_thread;

    sem_init(&started, 0, 0);
    if (pthread_create(&disk_thread, NULL, write_cookies_to_disk, &started) != 0)
        errx(1, "cannot start the disk thread");
    pthread_detach(disk_thread);
    sem_wait(&started);
    return 0;
}

static int32_t get_cookies(int32_t unused __attribute__((unused)))
{
    pthread_mutex_lock(&cookie_jar);
    int32_t count = cookie_count;
    pthread_mutex_unlock(&cookie_jar);
    return count;
}

static int32_t measure_text(int32_t letters)
{
    return letters * GLYPH_WIDTH;
}

/* The mistake: a message for each layer, rather than one for them all. */
static int32_t scroll_page(int32_t layers)
{
    for (int32_t layer = 0; layer < layers; layer++)
        ipc_send(GPU, LAYER_UPDATE, layer);
    return 0;
}

/* The mistake: it asks the hardware each time, while its own caller waits. */
static int32_t get_screen_info(int32_t screen)
{
    return ipc_call(GPU, DISPLAY_PROBE, screen);
}

void browser_main(void)
{
    static ipc_handler *const handlers[METHOD_COUNT] = {
        [COOKIES_GET] = get_cookies,         [COOKIES_SAVE] = save_cookies,
        [FONT_MEASURE] = measure_text,       [PAGE_SCROLL] = scroll_page,
        [SCREEN_GET_INFO] = get_screen_info,
    };

    ipc_serve(handlers);
}

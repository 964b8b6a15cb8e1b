/* The GPU process draws for the other two. */
#include <string.h>
#include <unistd.h>

#include "ipc.h"
#include "processes.h"

enum {
    TILE_PIXELS = 1024 * 1024,
    LAYER_PIXELS = 256 * 1024,
    LAYER_PASSES = 4,
    MONITOR_MICROSECONDS = 30000,
    SCREEN_WIDTH = 1920,
};

static uint32_t framebuffer[TILE_PIXELS];
static uint32_t readback[TILE_PIXELS];

static int32_t draw_shape(int32_t shape)
{
    framebuffer[shape] = UINT32_MAX;
    return 0;
}

static int32_t get_error(int32_t unused __attribute__((unused)))
{
    return 0;
}

static void copy_tile(uint32_t *to, const uint32_t *from, size_t pixels)
{
    memcpy(to, from, pixels * sizeof(*to));
}

/* The mistake: it copies the whole framebuffer for each tile. */
static int32_t read_pixels(int32_t tiles)
{
    for (int32_t tile = 0; tile < tiles; tile++)
        copy_tile(readback, framebuffer, TILE_PIXELS);
    return (int32_t)readback[0];
}

static void wait_for_monitor(void)
{
    usleep(MONITOR_MICROSECONDS);
}

static int32_t probe_display(int32_t screen __attribute__((unused)))
{
    wait_for_monitor();
    return SCREEN_WIDTH;
}

static void blur_layer(uint32_t colour)
{
    for (size_t pixel = 0; pixel < LAYER_PIXELS; pixel++) {
        colour = (colour + framebuffer[pixel]) / 2;
        framebuffer[pixel] = colour;
    }
}

static int32_t update_layer(int32_t layer)
{
    for (int pass = 0; pass < LAYER_PASSES; pass++)
        blur_layer((uint32_t)layer);
    return 0;
}

void gpu_main(void)
{
    static ipc_handler *const handlers[METHOD_COUNT] = {
        [CANVAS_DRAW] = draw_shape,         [CANVAS_GET_ERROR] = get_error,
        [CANVAS_READ_PIXELS] = read_pixels, [DISPLAY_PROBE] = probe_display,
        [LAYER_UPDATE] = update_layer,
    };

    ipc_serve(handlers);
}

/* made_up_traffic FILE SHAPE EVENTS: writes a recording of that shape and about that length. */
#include "traffic.h"

#include <err.h>
#include <stdio.h>

void traffic_add_processes(struct traffic *traffic, uint64_t count, uint64_t threads)
{
    struct catalog *catalog = &traffic->catalog;

    while (count--) {
        int32_t pid = (int32_t)catalog->threads.count;
        uint32_t process =
            catalog_add_process(catalog, (struct process){.end = TIME_UNKNOWN, .pid = pid});

        for (int32_t tid = pid; tid < pid + (int32_t)threads; tid++)
            catalog_add_thread(
                catalog, (struct thread){.end = TIME_UNKNOWN, .tid = tid, .process = process});
    }
}

uint64_t traffic_tick(struct traffic *traffic)
{
    uint64_t noise = hash_words(traffic->events++, 0);

    if (writer_wants_flush(traffic->writer))
        writer_flush(traffic->writer, traffic->now);
    traffic->now += 200 + (int64_t)(noise % 5000);
    return noise;
}

void traffic_emit(struct traffic *traffic, struct event event)
{
    event.bytes = (uint32_t)(traffic_tick(traffic) >> 54);
    event.time = traffic->now;
    event.name = traffic->names[hash_words(event.id, 1) % NAMES];
    writer_add_event(traffic->writer, &event);
}

static const struct shape *find_shape(const char *name)
{
    const struct shape *lists[] = {marker_shapes, scheduled_shapes, tangled_shapes};

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct shape *shape = lists[i]; shape->name; shape++) {
            if (strcmp(shape->name, name) == 0)
                return shape;
        }
    }
    errx(2, "no shape %s", name);
}

int main(int argc, char **argv)
{
    struct recording_info info = {.program = "traffic", .sample_interval = MILLISECOND};
    struct traffic traffic = {0};
    struct output_sink sink;
    struct error error;
    char name[32];

    if (argc != 4)
        errx(2, "usage: made_up_traffic FILE SHAPE EVENTS");

    const struct shape *shape = find_shape(argv[2]);

    if (!output_sink_open(&sink, argv[1], &error))
        errx(1, "%s", error.text);
    traffic.wanted = strtoull(argv[3], NULL, 10);
    catalog_init(&traffic.catalog);
    for (size_t i = 0; i < NAMES; i++) {
        snprintf(name, sizeof(name), "Protocol::Message%zu", i);
        traffic.names[i] = catalog_string(&traffic.catalog, name);
    }
    shape->begin(&traffic);
    traffic.writer = writer_create(&sink.sink, &traffic.catalog, &info);
    for (; traffic.events < traffic.wanted; traffic.rounds++)
        shape->play(&traffic);
    if (!writer_finish(traffic.writer, traffic.now + SECOND, NULL, &error) ||
        !output_file_commit(&sink.file, &error))
        errx(1, "%s", error.text);
    writer_destroy(traffic.writer);
    catalog_free(&traffic.catalog);
    return 0;
}

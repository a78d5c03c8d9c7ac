/* Usage: outbox_handler EVENTS KEYS BATCH own-ids|made-ids [SETTING VALUE]...
 *
 * One thread adds events of 100 bytes to an in-memory outbox, BATCH at a time, while a handler that
 * does nothing takes them. The time runs from the first add until all are dispatched. With 0 KEYS
 * they have none. Their own ids go through the in-memory inbox, which those that baton makes skip.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "bench/tools/tool.h"
#include "include/baton.h"

enum {
    PAYLOAD_BYTES = 100,
    ID_BYTES = 36,
};

struct load {
    int64_t events;
    int64_t keys;
    int64_t batch;
    bool own_ids;
};

struct texts {
    char id[ID_BYTES];
    int64_t key;
};

static enum baton_verdict handle(void *context, const struct baton_delivery *delivery,
                                 struct baton_error *reason)
{
    (void)context, (void)delivery, (void)reason;
    return BATON_HANDLED;
}

static void add_all(struct baton_outbox *outbox, const struct load *load)
{
    static const char payload[PAYLOAD_BYTES] = "{}";
    struct baton_event *events = tool_allocate(load->batch, sizeof *events);
    struct texts *texts = tool_allocate(load->batch, sizeof *texts);
    for (int64_t i = 0; i < load->batch; i++)
        events[i] = (struct baton_event){
            .id = {load->own_ids ? texts[i].id : NULL, ID_BYTES},
            .topic = {"orders", strlen("orders")},
            .key = {load->keys ? (char *)&texts[i].key : NULL, sizeof texts[i].key},
            .type = {"insert", strlen("insert")},
            .payload = {payload, sizeof payload},
        };
    for (int64_t number = 0, key = 0; number < load->events;) {
        int64_t count = 0;
        for (; count < load->batch && number < load->events; count++, number++) {
            memcpy(texts[count].id, &number, sizeof number);
            texts[count].key = key = key + 1 < load->keys ? key + 1 : 0;
        }
        struct baton_error error;
        if (!baton_outbox_add(outbox, events, count, &error))
            tool_fail("%s", error.text);
    }
    free(events);
    free(texts);
}

int main(int count, char **arguments)
{
    if (count < 5 || count % 2 == 0 || tool_number(arguments[3]) == 0)
        tool_fail("usage: outbox_handler EVENTS KEYS BATCH own-ids|made-ids [SETTING VALUE]...");
    struct load load = {tool_number(arguments[1]), tool_number(arguments[2]),
                        tool_number(arguments[3]), strcmp(arguments[4], "own-ids") == 0};
    struct baton_error error;
    struct baton_outbox *outbox = baton_outbox_new(NULL, &error);
    struct baton_builder *builder = baton_builder_new();
    struct baton_settings *pipeline = baton_pipeline(builder, "bench");
    baton_use_outbox(pipeline, outbox);
    baton_handle(pipeline, NULL, 0, handle, NULL);
    for (int i = 5; i < count; i += 2)
        baton_set(pipeline, arguments[i], arguments[i + 1]);
    struct baton *baton = baton_start(builder, BATON_RUN, &error);
    if (!baton || !baton_wait_ready(baton, BATON_FOREVER, &error))
        tool_fail("%s", error.text);

    int64_t start_us = tool_now_us();
    clock_t start_cpu = clock();
    add_all(outbox, &load);
    while (baton_outbox_status(outbox).pending && !baton_wait(baton, 1, NULL))
        if (baton_get_status(baton).state != BATON_RUNNING)
            tool_fail("the relay has ended");
    double seconds = (double)(tool_now_us() - start_us) / 1e6;
    double cpu_s = (double)(clock() - start_cpu) / CLOCKS_PER_SEC;

    baton_stop(baton);
    baton_wait(baton, BATON_FOREVER, NULL);
    int64_t delivered = baton_get_status(baton).delivered;
    if (delivered != load.events)
        tool_fail("%" PRId64 " events were added, but %" PRId64 " delivered", load.events,
                  delivered);
    printf("{\"events\": %" PRId64 ", \"events_per_s\": %.0f, \"cpu_s\": %.3f}\n", delivered,
           (double)delivered / seconds, cpu_s);
    baton_free(baton);
    baton_outbox_free(outbox);
    return 0;
}

/* The bare consumer that baton is compared with. It takes COUNT messages from a queue, looks at
 * none, and acknowledges them BATCH at a time. Prints the same JSON as subscribe.c. */
#include "amqp_session.h"
#include "tool.h"

#include <stdbool.h>
#include <sys/time.h>

enum {
    SILENCE_S_MAX = 30,
};

int main(int argc, char **argv)
{
    if (argc != 6)
        tool_fail("usage: URL QUEUE COUNT PREFETCH BATCH");
    int64_t count = tool_number(argv[3]), prefetch = tool_number(argv[4]);
    int64_t batch = tool_number(argv[5]), first_us = 0;
    if (batch < 1 || batch > prefetch || prefetch > UINT16_MAX)
        tool_fail("BATCH must be from 1 to PREFETCH, and that at most %d", UINT16_MAX);
    amqp_connection_state_t session = session_open(argv[1]);
    session_consume(session, argv[2], prefetch);

    for (int64_t received = 1; received <= count; received++) {
        amqp_envelope_t envelope;
        struct timeval patience = {.tv_sec = SILENCE_S_MAX};
        amqp_maybe_release_buffers(session);
        if (amqp_consume_message(session, &envelope, &patience, 0).reply_type !=
            AMQP_RESPONSE_NORMAL)
            tool_fail("message %lld did not come", (long long)received);
        if (received == 1)
            first_us = tool_now_us();
        if (received % batch == 0 || received == count)
            amqp_basic_ack(session, SESSION_CHANNEL, envelope.delivery_tag, true);
        amqp_destroy_envelope(&envelope);
    }
    tool_report_rate(count, tool_now_us() - first_us);
    session_close(session);
    return 0;
}

#include "amqp_session.h"

#include "tool.h"

#include <amqp_tcp_socket.h>

amqp_connection_state_t session_open(char *url)
{
    struct amqp_connection_info broker;
    if (amqp_parse_url(url, &broker) != AMQP_STATUS_OK)
        tool_fail("the broker's URL is malformed");

    amqp_connection_state_t session = amqp_new_connection();
    amqp_socket_t *socket = amqp_tcp_socket_new(session);
    if (!socket || amqp_socket_open(socket, broker.host, broker.port) != AMQP_STATUS_OK)
        tool_fail("cannot connect to %s:%d", broker.host, broker.port);

    amqp_rpc_reply_t reply =
        amqp_login(session, *broker.vhost ? broker.vhost : "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0,
                   AMQP_SASL_METHOD_PLAIN, broker.user, broker.password);
    if (reply.reply_type != AMQP_RESPONSE_NORMAL)
        tool_fail("cannot log in as %s", broker.user);

    amqp_channel_open(session, SESSION_CHANNEL);
    session_check(session, "open a channel");
    return session;
}

void session_close(amqp_connection_state_t session)
{
    amqp_connection_close(session, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(session);
}

void session_consume(amqp_connection_state_t session, const char *queue, uint16_t prefetch)
{
    amqp_basic_qos(session, SESSION_CHANNEL, 0, prefetch, 0);
    session_check(session, "set the prefetch count");
    amqp_basic_consume(session, SESSION_CHANNEL, amqp_cstring_bytes(queue), amqp_empty_bytes, 0, 0,
                       0, amqp_empty_table);
    session_check(session, "consume from the queue");
}

void session_check(amqp_connection_state_t session, const char *action)
{
    if (amqp_get_rpc_reply(session).reply_type != AMQP_RESPONSE_NORMAL)
        tool_fail("cannot %s; see the broker's log", action);
}

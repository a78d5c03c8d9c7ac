#include "io/redis/command.h"

#include "base/units.h"

/* Every value that is read is "1". */
#define UNPARSED_BYTES_MAX (4 * MIB)

void command_append(struct buffer *out, const struct slice *words, size_t count)
{
    const char *texts[COMMAND_WORDS_MAX];
    size_t sizes[COMMAND_WORDS_MAX];
    invariant(count > 0 && count <= COMMAND_WORDS_MAX);
    for (size_t i = 0; i < count; i++) {
        texts[i] = words[i].data;
        sizes[i] = words[i].size;
    }
    char *command;
    long long size = redisFormatCommandArgv(&command, (int)count, texts, sizes);
    invariant(size > 0);
    buffer_append(out, (struct slice){command, size});
    redisFreeCommand(command);
}

static const struct refusal {
    const char *start;
    const char *advice;
    bool permanent;
} refusals[] = {
    {"ERR max number of clients", "", false},
    {"ERR DB index", "; check the database", true},
    {"ERR", "; check the user, password and database", true},
    {"NOAUTH", "; give a password", true},
    {"WRONGPASS", "; check the user and password", true},
    {"NOPERM", "; allow MGET, SET and SELECT, and the keys of the prefix", true},
    {"DENIED", "", true},
    {"CROSSSLOT", "; Redis Cluster is not supported", true},
    {"MOVED", "; Redis Cluster is not supported", true},
    {"", "", false}, /* such as LOADING, OOM and READONLY */
};

static void describe_refusal(const char *text, struct error *error)
{
    const struct refusal *refusal = refusals;
    while (strncmp(text, refusal->start, strlen(refusal->start)) != 0)
        refusal++;
    /* An unknown command is quoted with its arguments, which may be a password. */
    const char *arguments = strstr(text, ", with args");
    int size = (int)MIN(arguments ? (size_t)(arguments - text) : strlen(text), 300);
    error_set(error, refusal->permanent, "%.*s%s", size, text, refusal->advice);
}

bool command_take_reply(redisReader *replies, size_t elements, redisReply **reply,
                        struct error *error)
{
    *reply = NULL;
    void *taken = NULL;
    if (redisReaderGetReply(replies, &taken) != REDIS_OK ||
        (!taken && replies->len - replies->pos > UNPARSED_BYTES_MAX))
        return fail(error, "the server does not speak Redis's protocol; check the port");
    redisReply *whole = taken;
    if (whole && whole->type == REDIS_REPLY_ERROR) {
        describe_refusal(whole->str, error);
    } else if (whole && (elements ? whole->type != REDIS_REPLY_ARRAY || whole->elements != elements
                                  : whole->type != REDIS_REPLY_STATUS)) {
        error_set(error, true, "a reply does not fit its command; check the port");
    } else {
        *reply = whole;
        return true;
    }
    freeReplyObject(whole);
    return false;
}

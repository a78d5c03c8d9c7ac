/* Puts a caller's functions and objects into the settings. Each stands behind a value that the
 * option tables accept, and the module that reads the option looks for it there. */
#include "io/plugins/plugins.h"

#include "engine/template.h"
#include "lib/builder.h"

/* A null value is refused at the start. */
static const char *if_given(bool given, const char *value)
{
    return given ? value : NULL;
}

void baton_use_selector(struct baton_settings *sink, const char *name, baton_selector *select,
                        void *context)
{
    builder_set_object(sink, name, if_given(select, "{selector}"),
                       &(struct selector){select, context}, sizeof(struct selector));
}

void baton_use_serializer(struct baton_settings *settings, struct baton_coder coder)
{
    builder_set_object(settings, "serializer", if_given(coder.encode || coder.decode, "raw"),
                       &coder, sizeof coder);
}

void baton_use_compressor(struct baton_settings *settings, struct baton_coder coder)
{
    builder_set_object(settings, "compressor", if_given(coder.encode || coder.decode, "none"),
                       &coder, sizeof coder);
}

void baton_use_publisher(struct baton_settings *settings, const char *name,
                         struct baton_publisher publisher)
{
    builder_set_object(settings, name, if_given(publisher.publish, PLUGIN_URL), &publisher,
                       sizeof publisher);
}

void baton_use_source(struct baton_settings *settings, struct baton_source source)
{
    builder_set_object(settings, "from", if_given(source.fetch && source.settle, PLUGIN_URL),
                       &source, sizeof source);
}

void baton_use_store(struct baton_settings *settings, struct baton_store store)
{
    builder_set_object(settings, "dedup", if_given(store.check && store.remember, PLUGIN_URL),
                       &store, sizeof store);
}

void baton_use_outbox(struct baton_settings *settings, struct baton_outbox *outbox)
{
    builder_set_object(settings, "from", if_given(outbox, "memory:outbox"), outbox, 0);
}

void baton_use_queue(struct baton_settings *settings, const char *name, struct baton_queue *queue)
{
    builder_set_object(settings, name, if_given(queue, "memory:queue"), queue, 0);
}

void baton_use_inbox(struct baton_settings *settings, struct baton_inbox *inbox)
{
    builder_set_object(settings, "dedup", if_given(inbox, "memory"), inbox, 0);
}

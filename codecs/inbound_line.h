/* Reads a line in the format of json_line.h. Every member is optional, and one that is no string
 * stands for its JSON text, so a payload can be written as an object. */
#pragma once

#include "base/buffer.h"
#include "codecs/inbound.h"

/* Memory that is reused from line to line. A zeroed one is ready. */
struct line_reader {
    struct buffer text;
    struct buffer headers;
};

/* Sets the message and the topic, which last until the next call. A failure leaves them alone. */
bool line_read(struct line_reader *reader, struct slice line, struct received *received,
               struct error *error);
void line_reader_free(struct line_reader *reader);

/* Saved positions: one that is accepted means the same after it is saved again. */
#include "io/postgres/position.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(const struct position *position)
{
    struct position again = {0};
    struct error error;
    char *text = position_format(position);
    invariant(position_parse(&again, text, &error));
    invariant(same_text(again.from, position->from) && again.from_hi == position->from_hi);
    invariant(same_text(again.to, position->to) && again.to_hi == position->to_hi);
    invariant(again.last_id == position->last_id);
    position_free(&again);
    free(text);
}

void fuzz(struct slice input)
{
    struct position position = {0};
    struct error error;
    if (position_parse(&position, fuzz_text(input), &error)) {
        check_round_trip(&position);
        if (position.to) {
            position_close_window(&position);
            check_round_trip(&position);
        }
    }
    position_free(&position);
}

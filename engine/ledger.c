#include "engine/ledger.h"

#include <stdlib.h>

static void leave_position(struct ledger *ledger, struct ledger_entry *heir, char *position)
{
    if (!position)
        return;
    char **place = heir ? &heir->position : &ledger->safe_position;
    free(*place);
    *place = position;
}

void ledger_add(struct ledger *ledger, struct ledger_entry *entry)
{
    *entry = (struct ledger_entry){.previous = ledger->last};
    if (ledger->last)
        ledger->last->next = entry;
    ledger->last = entry;
}

void ledger_mark(struct ledger *ledger, char *position)
{
    leave_position(ledger, ledger->last, position);
}

void ledger_settle(struct ledger *ledger, struct ledger_entry *entry)
{
    leave_position(ledger, entry->previous, entry->position);
    if (entry->previous)
        entry->previous->next = entry->next;
    *(entry->next ? &entry->next->previous : &ledger->last) = entry->previous;
}

void ledger_clear(struct ledger *ledger)
{
    for (struct ledger_entry *entry = ledger->last; entry; entry = entry->previous)
        free(entry->position);
    free(ledger->safe_position);
    *ledger = (struct ledger){0};
}

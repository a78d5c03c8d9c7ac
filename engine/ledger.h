/* Tracks batches in flight, so that only a position that is safe to resume from gets saved.
 *
 * Batches settle in any order, and the safe position never passes an unsettled one. A batch that
 * settles early leaves its position to the one before it, so the ledger holds only unsettled
 * batches, however far the rest run ahead. Positions are opaque texts that the ledger owns.
 * Owned by the reader's core. A zeroed ledger is empty. */
#pragma once

struct ledger_entry {
    struct ledger_entry *previous;
    struct ledger_entry *next;
    char *position; /* safe once this entry and all before it have settled */
};

struct ledger {
    struct ledger_entry *last;
    char *safe_position; /* null until something has settled */
};

void ledger_add(struct ledger *ledger, struct ledger_entry *entry);
/* Notes the position that follows everything added so far. It needs no batch of its own. */
void ledger_mark(struct ledger *ledger, char *position);
void ledger_settle(struct ledger *ledger, struct ledger_entry *entry);
/* Forgets all entries, which must not be settled afterwards, and all positions. */
void ledger_clear(struct ledger *ledger);

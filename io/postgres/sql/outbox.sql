-- One outbox, version 1. Running this again changes nothing, and takes no lock on the outbox.
DO $baton_outbox$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
    IF EXISTS (SELECT FROM pg_tables WHERE schemaname = :'schema' AND tablename = :'table') THEN
        IF NOT EXISTS (SELECT FROM baton.versions WHERE subject = :'outbox') THEN
            RAISE 'table % exists, but baton did not create it', :'outbox'
                USING HINT = 'choose another name with --table';
        END IF;
        -- A restore without privileges drops this grant, which writers need.
        IF NOT has_sequence_privilege('public', :'outbox_part', 'SELECT') THEN
            GRANT SELECT ON SEQUENCE :"outbox_part" TO PUBLIC;
        END IF;
        RETURN;
    END IF;

    -- What was known about a dropped table of this name does not hold for the new one.
    IF EXISTS (SELECT FROM baton.pipelines WHERE outbox = :'outbox' AND parked_count > 0) THEN
        RAISE 'events of a dropped table % are still parked', :'outbox'
            USING HINT = 'save or delete them from baton.parked first';
    END IF;
    DELETE FROM baton.versions WHERE subject = :'outbox';
    DELETE FROM baton.pipelines WHERE outbox = :'outbox';
    DELETE FROM baton.parts WHERE outbox = :'outbox';
    INSERT INTO baton.versions VALUES (:'outbox', 1);
    INSERT INTO baton.parts (outbox, part) SELECT :'outbox', generate_series(0, 7);
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = :'schema') THEN
        CREATE SCHEMA :"schema";
    END IF;

    -- Points at the partition that takes new events. Clean-up moves it on, and while no relay runs
    -- that partition just grows. Unlike a table, a sequence is current in every snapshot.
    CREATE SEQUENCE :"outbox_part" AS smallint MINVALUE 0 MAXVALUE 7;
    GRANT SELECT ON SEQUENCE :"outbox_part" TO PUBLIC;

    CREATE TABLE :"outbox" (
        -- With a larger cache, ids would not follow the order of writing.
        id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME :"outbox_id_seq" CACHE 1),
        txid xid8 NOT NULL DEFAULT pg_current_xact_id(),
        created_at timestamptz NOT NULL DEFAULT now(),
        message_id uuid NOT NULL DEFAULT gen_random_uuid(),
        part smallint NOT NULL DEFAULT coalesce(pg_sequence_last_value(:'outbox_part'), 0),
        topic text NOT NULL,
        key text,
        type text,
        headers jsonb,
        payload text,
        payload_bytes bytea,
        PRIMARY KEY (id, part),
        CONSTRAINT headers_are_an_object CHECK (jsonb_typeof(headers) IN ('object', 'null')),
        CONSTRAINT only_one_payload CHECK (payload IS NULL OR payload_bytes IS NULL)
    ) PARTITION BY LIST (part);
    CREATE INDEX ON :"outbox" (txid, id);
    ALTER SEQUENCE :"outbox_part" OWNED BY :"outbox".part;
    CREATE TABLE :"outbox_0" PARTITION OF :"outbox" FOR VALUES IN (0);
    CREATE TABLE :"outbox_1" PARTITION OF :"outbox" FOR VALUES IN (1);
    CREATE TABLE :"outbox_2" PARTITION OF :"outbox" FOR VALUES IN (2);
    CREATE TABLE :"outbox_3" PARTITION OF :"outbox" FOR VALUES IN (3);
    CREATE TABLE :"outbox_4" PARTITION OF :"outbox" FOR VALUES IN (4);
    CREATE TABLE :"outbox_5" PARTITION OF :"outbox" FOR VALUES IN (5);
    CREATE TABLE :"outbox_6" PARTITION OF :"outbox" FOR VALUES IN (6);
    CREATE TABLE :"outbox_7" PARTITION OF :"outbox" FOR VALUES IN (7);

    -- A window is the rows that are visible in to_snapshot and not in from_snapshot. No row that a
    -- snapshot sees has an id above the snapshot's hi. This opens a new window, or, given its far
    -- end, describes what is left of one after last_id. It returns nulls if nothing has committed.
    --
    --   late_ids  the rows at or below from_hi, when there are few and they lie far back
    --   first_id  where the scan for all other rows starts
    --   parts     the partitions that may hold any of them; null if the window is empty
    --
    -- STABLE gives all its statements one snapshot. Sorts are off and each scan has an ORDER BY,
    -- which leaves the planner just one index to choose.
    CREATE OR REPLACE FUNCTION :"outbox_window"(
        claim_token uuid, from_snapshot pg_snapshot, from_hi bigint, last_id bigint,
        INOUT to_snapshot pg_snapshot, INOUT to_hi bigint,
        OUT late_ids bigint[], OUT first_id bigint, OUT parts integer[])
    LANGUAGE plpgsql STABLE
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
    SET enable_incremental_sort = off SET jit = off SET max_parallel_workers_per_gather = 0
    SET plan_cache_mode = force_generic_plan AS $$
    DECLARE
        late_max constant integer := 2000;
        lowest_id bigint;
    BEGIN
        IF to_snapshot IS NULL THEN
            IF pg_current_snapshot()::text = from_snapshot::text THEN
                RETURN;
            END IF;
            to_snapshot := pg_current_snapshot();
            -- Starting from the sequence skips the rows of a large open transaction, which a plain
            -- max(id) would wade through in every poll.
            to_hi := greatest(from_hi, pg_sequence_last_value(:'outbox_id_seq'));
            to_hi := coalesce(
                (SELECT o.id FROM :"outbox" o WHERE o.id > to_hi ORDER BY o.id DESC LIMIT 1), to_hi);
        END IF;
        IF claim_token IS NOT NULL THEN
            PERFORM baton.check_claim(claim_token);
        END IF;

        IF last_id < from_hi THEN
            -- A transaction that was open at from_snapshot is in its list, or else above its xmax.
            SELECT array_agg(late.id), min(late.id) INTO late_ids, lowest_id
            FROM (
                SELECT x FROM pg_snapshot_xip(from_snapshot) x
                UNION
                (SELECT o.txid FROM :"outbox" o
                 WHERE o.txid >= pg_snapshot_xmax(from_snapshot)
                     AND o.txid < pg_snapshot_xmax(to_snapshot) AND o.id <= from_hi
                 ORDER BY o.txid, o.id)
            ) open, LATERAL (
                SELECT o.id FROM :"outbox" o
                WHERE o.txid = ANY (ARRAY[open.x]) AND o.id > last_id AND o.id <= from_hi
                ORDER BY o.txid, o.id LIMIT late_max
            ) late
            WHERE pg_visible_in_snapshot(open.x, to_snapshot);
        END IF;

        first_id := greatest(from_hi, last_id) + 1;
        -- Scanning past delivered rows is cheaper than a second query if they are few, and is the
        -- only way if the list may be incomplete.
        IF cardinality(late_ids) >= late_max OR from_hi - lowest_id < 256 + 4 * cardinality(late_ids)
        THEN
            first_id := lowest_id;
            late_ids := NULL;
        END IF;

        lowest_id := least(lowest_id, first_id);
        IF lowest_id <= to_hi THEN
            SELECT array_agg(p), greatest(first_id, min(head.id)) INTO parts, first_id
            FROM generate_series(0, 7) p, LATERAL (
                SELECT o.id FROM :"outbox" o
                WHERE o.part = p AND o.id >= lowest_id AND o.id <= to_hi ORDER BY o.id LIMIT 1
            ) head;
        END IF;
    END $$;

    -- Copies the first of these events to baton.parked, as many as fit the limits, and says how many.
    -- One that is parked already, or that someone has deleted from the outbox, counts as done.
    CREATE OR REPLACE FUNCTION :"outbox_park"(
        claim_token uuid, ids bigint[], hashes bigint[], reasons text[], new_routes bigint,
        events_max bigint, bytes_max bigint, OUT taken bigint, OUT total bigint)
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
    SET jit = off SET plan_cache_mode = force_generic_plan AS $$
    DECLARE
        pipeline baton.pipelines := baton.lock_pipeline(claim_token);
        claim baton.claims := baton.check_claim(claim_token);
    BEGIN
        WITH new AS (
            SELECT w.n, w.hash, w.reason, o.*,
                pipeline.parked_count + row_number() OVER earlier <= events_max
                    AND pipeline.parked_bytes + sum(o.size) OVER earlier - o.size < bytes_max AS fits
            FROM unnest(ids, hashes, reasons) WITH ORDINALITY w (id, hash, reason, n), LATERAL (
                SELECT o.*, (octet_length(o.topic) + coalesce(octet_length(o.key), 0)
                    + coalesce(octet_length(o.type), 0) + coalesce(octet_length(o.headers::text), 0)
                    + coalesce(octet_length(o.payload), octet_length(o.payload_bytes), 0)) AS size
                FROM :"outbox" o WHERE o.id = ANY (ARRAY[w.id]) ORDER BY o.id LIMIT 1
            ) o
            WHERE (SELECT true FROM baton.parked p
                   WHERE p.pipeline_id = pipeline.id AND p.id = w.id) IS NULL
            WINDOW earlier AS (ORDER BY w.n)
        ), copied AS (
            INSERT INTO baton.parked (pipeline_id, id, order_hash, created_at, message_id, size,
                reason, topic, key, type, headers, payload, payload_bytes)
            SELECT pipeline.id, id, hash, created_at, message_id, size,
                reason, topic, key, type, headers, payload, payload_bytes
            FROM new WHERE fits
        )
        SELECT coalesce(min(n) FILTER (WHERE NOT fits) - 1, cardinality(ids)),
            pipeline.parked_count + count(*) FILTER (WHERE fits),
            array_agg(hash ORDER BY n) FILTER (WHERE fits), array_agg(reason ORDER BY n) FILTER (WHERE fits)
        INTO taken, total, hashes, reasons FROM new;
        PERFORM baton.schedule(claim, hashes, reasons, new_routes);
    END $$;

    -- After a restore or a logical migration, the transaction ids in the outbox and in the positions
    -- are those of another cluster. This replaces them by ids below any real one: 3, plus the number
    -- of pipelines that have yet to deliver the event. Each pipeline then resumes at the lowest that
    -- it has yet to deliver. Returns whether there was anything to do.
    CREATE OR REPLACE FUNCTION :"outbox_rebase"() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        highest_id bigint;
        drawn_id bigint;
    BEGIN
        -- The second look is under the lock, which only a real restore has to wait for.
        FOR look IN 1..2 LOOP
            IF NOT EXISTS (
                SELECT FROM baton.versions v WHERE v.subject = :'outbox' AND v.xmin <> v.made_by::xid
            ) AND NOT EXISTS (
                SELECT FROM baton.positions s JOIN baton.pipelines p ON p.id = s.pipeline_id
                WHERE p.outbox = :'outbox' AND p.mode = 'window' AND s.xmin <> s.saved_by::xid
            ) THEN
                RETURN false;
            END IF;
            PERFORM pg_advisory_xact_lock(hashtext('baton clean-up'), hashtext(:'outbox'));
        END LOOP;
        PERFORM FROM baton.positions s JOIN baton.pipelines p ON p.id = s.pipeline_id
        WHERE p.outbox = :'outbox' FOR UPDATE OF s;

        -- Logical replication leaves sequences behind. Events written here before this call then have
        -- low ids, and must move past the others, in order. They are the younger ones.
        highest_id := greatest((SELECT max(id) FROM :"outbox"), (
            SELECT max(e.id) FROM baton.parked e JOIN baton.pipelines p ON p.id = e.pipeline_id
            WHERE p.outbox = :'outbox' AND p.mode = 'window'));
        drawn_id := coalesce(pg_sequence_last_value(:'outbox_id_seq'), 0);
        IF highest_id > drawn_id THEN
            PERFORM setval(:'outbox_id_seq', highest_id + drawn_id);
            WITH native AS (
                DELETE FROM :"outbox" o WHERE o.id <= drawn_id AND o.created_at > (
                    SELECT m.created_at FROM :"outbox" m WHERE m.id > drawn_id
                    ORDER BY m.id DESC LIMIT 1)
                RETURNING o.*
            )
            INSERT INTO :"outbox" OVERRIDING SYSTEM VALUE
            SELECT id + highest_id, txid, created_at, message_id, part, topic, key, type, headers,
                payload, payload_bytes
            FROM native;
        END IF;

        WITH old AS MATERIALIZED (
            SELECT s.pipeline_id, s.saved_at, (s.position ->> 'from')::pg_snapshot AS from_snapshot,
                (s.position ->> 'from_hi')::bigint AS from_hi,
                (s.position ->> 'to')::pg_snapshot AS to_snapshot,
                (s.position ->> 'last_id')::bigint AS last_id
            FROM baton.positions s JOIN baton.pipelines p ON p.id = s.pipeline_id
            WHERE p.outbox = :'outbox' AND p.mode = 'window'
        ), judged AS MATERIALIZED (
            -- Events written since the move have ids and transaction ids that may look delivered.
            SELECT o.id, o.part, ARRAY(
                SELECT pipeline_id FROM old
                WHERE (o.created_at <= saved_at AND (
                    (o.id <= from_hi OR from_hi = 0) AND pg_visible_in_snapshot(o.txid, from_snapshot)
                    OR o.id <= last_id AND pg_visible_in_snapshot(o.txid, to_snapshot))) IS NOT TRUE
            ) AS awaited_by
            FROM :"outbox" o
        ), relabelled AS (
            UPDATE :"outbox" o SET txid = (3 + least(cardinality(j.awaited_by), 400))::text::xid8
            FROM judged j WHERE (o.id, o.part) = (j.id, j.part)
        ), kinds AS MATERIALIZED (
            SELECT DISTINCT awaited_by FROM judged
        )
        UPDATE baton.positions s
        SET saved_by = pg_current_xact_id(), owner = NULL, lease_until = NULL, fence = s.fence + 1,
            position = jsonb_build_object(
                'version', 1, 'from', format('%s:%s:', first.txid, first.txid), 'from_hi', 0)
        FROM old, LATERAL (
            SELECT 3 + least(min(cardinality(awaited_by)), (SELECT count(*) FROM old), 400) AS txid
            FROM kinds WHERE old.pipeline_id = ANY (awaited_by)
        ) first
        WHERE s.pipeline_id = old.pipeline_id;

        DELETE FROM baton.claims c USING baton.pipelines p
        WHERE p.id = c.pipeline_id AND p.outbox = :'outbox';
        UPDATE baton.versions SET made_by = pg_current_xact_id() WHERE subject = :'outbox';
        RETURN true;
    END $$;
    REVOKE EXECUTE ON FUNCTION :"outbox_rebase"() FROM PUBLIC;

    -- Whether every pipeline has saved a position past all of a partition's rows.
    CREATE OR REPLACE FUNCTION :"outbox_delivered"(wanted smallint) RETURNS boolean
    LANGUAGE plpgsql AS $$
    DECLARE
        slice record;
        seen pg_snapshot;
        newest xid8 := (SELECT o.txid FROM :"outbox" o WHERE o.part = wanted
                        ORDER BY o.txid DESC, o.id DESC LIMIT 1);
    BEGIN
        FOR slice IN
            SELECT p.mode, p.slot, s.position, s.xmin = s.saved_by::xid AS genuine
            FROM baton.positions s RIGHT JOIN baton.pipelines p ON p.id = s.pipeline_id
            WHERE p.outbox = :'outbox'
        LOOP
            IF NOT slice.genuine OR slice.position -> 'version' IS DISTINCT FROM '1' THEN
                RETURN false;
            END IF;
            -- Rows stay until the slot has passed them, so that a lost slot loses no event.
            CONTINUE WHEN slice.mode = 'wal' AND NOT slice.position ? 'backlog' AND EXISTS (
                SELECT FROM pg_replication_slots
                WHERE slot_name = slice.slot AND age(catalog_xmin) < age(newest::xid));
            IF slice.mode <> 'window' THEN
                RETURN false;
            END IF;
            seen := slice.position ->> 'from';
            IF newest >= pg_snapshot_xmax(seen) OR EXISTS (
                SELECT FROM pg_snapshot_xip(seen) x, LATERAL (
                    SELECT FROM :"outbox" o WHERE o.part = wanted AND o.txid = ANY (ARRAY[x])
                    ORDER BY o.txid, o.id LIMIT 1
                ) late
            ) THEN
                RETURN false;
            END IF;
        END LOOP;
        -- With no pipeline at all, nothing has been delivered.
        RETURN FOUND;
    END $$;

    -- Moves writers on to an empty partition six times per retention, and truncates at most one that
    -- has been delivered for the retention. Returns true if it did, so that the caller commits at
    -- once and calls again. It never waits for a lock, and never locks the writers' partition.
    CREATE OR REPLACE FUNCTION :"outbox_clean"() RETURNS boolean
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
    SET enable_incremental_sort = off SET jit = off SET max_parallel_workers_per_gather = 0 AS $$
    DECLARE
        keep interval := (SELECT max(retention) FROM baton.pipelines WHERE outbox = :'outbox');
        open_part smallint;
        next_part smallint;
        filled smallint[];
        old smallint;
        old_table text;
    BEGIN
        -- Any other level would miss rows that commit just before the lock is granted.
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            RAISE 'clean-up needs READ COMMITTED';
        END IF;
        IF NOT pg_try_advisory_xact_lock(hashtext('baton clean-up'), hashtext(:'outbox')) THEN
            RETURN false;
        END IF;
        PERFORM set_config('synchronous_commit', 'local', true);

        open_part := coalesce(pg_sequence_last_value(:'outbox_part'), 0);
        filled := ARRAY(SELECT p FROM generate_series(0, 7) p, LATERAL (
            SELECT FROM :"outbox" o WHERE o.part = p ORDER BY o.id LIMIT 1) head);
        next_part := (SELECT (open_part + step) % 8 FROM generate_series(1, 7) step
                      WHERE (open_part + step) % 8 <> ALL (filled) LIMIT 1);
        IF open_part = ANY (filled) AND next_part IS NOT NULL AND EXISTS (
            SELECT FROM baton.parts WHERE outbox = :'outbox' AND part = open_part
                AND opened_at <= now() - keep / 6
        ) THEN
            open_part := setval(:'outbox_part', next_part);
        END IF;
        UPDATE baton.parts SET opened_at = now(), delivered_at = NULL
        WHERE outbox = :'outbox' AND part = open_part AND opened_at IS NULL;
        UPDATE baton.parts SET opened_at = NULL
        WHERE outbox = :'outbox' AND part <> open_part AND opened_at IS NOT NULL;

        -- The retention runs from delivery, so that an outage does not eat into it.
        UPDATE baton.parts SET delivered_at = CASE WHEN delivered_at IS NULL THEN now() END
        WHERE outbox = :'outbox' AND part <> open_part AND part = ANY (filled)
            AND :"outbox_delivered"(part) = (delivered_at IS NULL);

        FOR old IN
            SELECT part FROM baton.parts WHERE outbox = :'outbox' AND part <> open_part
                AND delivered_at < now() - keep
        LOOP
            old_table := format('%I.%I', :'schema', :'table' || '_' || old);
            -- Polls hold locks for an instant, so a few tries get through. A dump does not let go.
            FOR try IN 1..20 LOOP
                BEGIN
                    EXECUTE format('LOCK TABLE %s NOWAIT', old_table);
                    IF NOT :"outbox_delivered"(old) THEN
                        RETURN false;
                    END IF;
                    EXECUTE format('TRUNCATE %s', old_table);
                    UPDATE baton.parts SET delivered_at = NULL WHERE outbox = :'outbox' AND part = old;
                    RETURN true;
                EXCEPTION WHEN lock_not_available THEN
                    PERFORM pg_sleep(0.005);
                END;
            END LOOP;
        END LOOP;
        RETURN false;
    END $$;
    REVOKE EXECUTE ON FUNCTION :"outbox_clean"() FROM PUBLIC;
END $baton_outbox$;

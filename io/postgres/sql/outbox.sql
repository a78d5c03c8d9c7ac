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
        PERFORM baton.check_claim(claim_token);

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
            SELECT s.position, s.xmin = s.saved_by::xid AS genuine
            FROM baton.positions s JOIN baton.pipelines p ON p.id = s.pipeline_id
            WHERE p.outbox = :'outbox'
        LOOP
            IF NOT slice.genuine OR slice.position -> 'version' IS DISTINCT FROM '1' THEN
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

-- baton's shared tables, version 1. Running this again changes nothing.
DO $baton_shared$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
    -- IF NOT EXISTS would demand the right to create schemas even when there is nothing to do.
    IF to_regnamespace('baton') IS NULL THEN
        CREATE SCHEMA baton;
    END IF;
    IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'baton' AND tablename = 'versions') THEN
        RETURN;
    END IF;

    -- One row for these shared tables, and one for each outbox.
    CREATE TABLE baton.versions (
        subject text PRIMARY KEY,
        version integer NOT NULL,
        -- Equals the row's xmin, until a restore makes transaction ids meaningless.
        made_by xid8 NOT NULL DEFAULT pg_current_xact_id()
    );
    INSERT INTO baton.versions VALUES ('baton', 1);

    CREATE TABLE baton.pipelines (
        id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        outbox text NOT NULL,
        name text NOT NULL,
        destination text NOT NULL,
        retention interval NOT NULL,
        -- Kept by triggers, so that the limits cost nothing to check.
        parked_count bigint NOT NULL DEFAULT 0,
        parked_bytes bigint NOT NULL DEFAULT 0,
        -- Identifies the routes by which the parked events' order hashes were computed.
        routes bigint,
        mode text NOT NULL DEFAULT 'window',
        -- Outside windows the relay numbers events itself, and goes on from here.
        last_parked_id bigint NOT NULL DEFAULT 0,
        slot text UNIQUE,
        publication text,
        sends_backlog boolean,
        UNIQUE (outbox, name)
    );

    -- How far a pipeline has delivered a range of key hashes, and who may move that on.
    CREATE TABLE baton.positions (
        pipeline_id integer NOT NULL REFERENCES baton.pipelines ON DELETE CASCADE,
        hash_from bigint NOT NULL DEFAULT 0,
        hash_to bigint NOT NULL DEFAULT 4294967295,
        position jsonb NOT NULL,
        saved_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
        saved_at timestamptz NOT NULL DEFAULT clock_timestamp(),
        fence bigint NOT NULL DEFAULT 0,
        owner text,
        lease_until timestamptz,
        PRIMARY KEY (pipeline_id, hash_from)
    ) WITH (fillfactor = 20);

    -- Unlogged, so that a crash or a failover erases it. Transaction ids are reused after either,
    -- which voids any position that a relay still has in memory.
    CREATE UNLOGGED TABLE baton.claims (
        token uuid PRIMARY KEY DEFAULT gen_random_uuid(),
        pipeline_id integer NOT NULL REFERENCES baton.pipelines ON DELETE CASCADE,
        hash_from bigint NOT NULL,
        fence bigint NOT NULL,
        made_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
        numbering text -- where rows are marked by id; see baton.numbering
    );

    -- Clean-up's notes on each outbox partition.
    CREATE TABLE baton.parts (
        outbox text NOT NULL,
        part smallint NOT NULL,
        opened_at timestamptz,
        delivered_at timestamptz,
        PRIMARY KEY (outbox, part)
    );

    -- Copies of events that could not be sent. Those with one order hash go in the order of their ids.
    CREATE TABLE baton.parked (
        pipeline_id integer NOT NULL REFERENCES baton.pipelines,
        id bigint NOT NULL,
        order_hash bigint NOT NULL,
        created_at timestamptz NOT NULL,
        parked_at timestamptz NOT NULL DEFAULT now(),
        message_id text NOT NULL,
        size integer NOT NULL,
        reason text, -- null for one that only waits behind an earlier event
        topic text NOT NULL,
        key text,
        type text,
        headers json, -- which keeps their order
        payload text,
        payload_bytes bytea,
        origin text, -- outside windows: the row's id, or the place in the WAL
        faulty boolean NOT NULL DEFAULT false, -- it made no sense, and is not sent while this is set
        PRIMARY KEY (pipeline_id, id),
        CONSTRAINT headers_are_an_object CHECK (json_typeof(headers) IN ('object', 'null'))
    );
    CREATE INDEX ON baton.parked (origin) WHERE origin IS NOT NULL;
    -- The conditions on this index and the next are always true. They keep a look-up by primary key
    -- from using them, as it would if it was planned while the table was empty.
    CREATE INDEX ON baton.parked (order_hash, pipeline_id, id) WHERE order_hash IS NOT NULL;

    -- When each order hash is tried next. A time of -infinity means that there is hope. A key that
    -- last failed under an older fence is due too, since a restart may have fixed the cause.
    CREATE TABLE baton.parked_keys (
        pipeline_id integer NOT NULL REFERENCES baton.pipelines ON DELETE CASCADE,
        order_hash bigint NOT NULL,
        fence bigint NOT NULL DEFAULT 0,
        retry_at timestamptz NOT NULL DEFAULT '-infinity',
        failures integer NOT NULL DEFAULT 0, -- in a row
        PRIMARY KEY (pipeline_id, order_hash)
    );
    CREATE INDEX ON baton.parked_keys (pipeline_id, fence, retry_at) WHERE fence IS NOT NULL;

    CREATE FUNCTION baton.count_parked() RETURNS trigger
    LANGUAGE plpgsql AS $$
    DECLARE
        sign integer := CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
    BEGIN
        IF TG_OP = 'TRUNCATE' THEN
            UPDATE baton.pipelines SET parked_count = 0, parked_bytes = 0;
            RETURN NULL;
        END IF;
        UPDATE baton.pipelines p
        SET parked_count = p.parked_count + sign * c.events,
            parked_bytes = p.parked_bytes + sign * c.bytes
        FROM (SELECT pipeline_id, count(*) AS events, sum(size) AS bytes FROM changed GROUP BY 1) c
        WHERE p.id = c.pipeline_id;
        RETURN NULL;
    END $$;
    CREATE TRIGGER added AFTER INSERT ON baton.parked REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION baton.count_parked();
    CREATE TRIGGER removed AFTER DELETE ON baton.parked REFERENCING OLD TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION baton.count_parked();
    CREATE TRIGGER emptied AFTER TRUNCATE ON baton.parked EXECUTE FUNCTION baton.count_parked();

    CREATE FUNCTION baton.check_claim(claim_token uuid) RETURNS baton.claims
    LANGUAGE plpgsql STABLE AS $$
    DECLARE
        claim baton.claims;
    BEGIN
        SELECT * INTO claim FROM baton.claims c
        WHERE c.token = claim_token AND c.xmin = c.made_by::xid;
        IF NOT FOUND THEN
            RAISE 'the claim is gone' USING ERRCODE = 'BT001';
        END IF;
        RETURN claim;
    END $$;

    -- Whoever changes parked events holds their pipeline's row. A takeover takes it too, so the claim
    -- is checked again under the lock.
    CREATE FUNCTION baton.lock_pipeline(claim_token uuid) RETURNS baton.pipelines
    LANGUAGE plpgsql AS $$
    DECLARE
        claim baton.claims := baton.check_claim(claim_token);
        pipeline baton.pipelines;
    BEGIN
        SELECT * INTO pipeline FROM baton.pipelines WHERE id = claim.pipeline_id FOR NO KEY UPDATE;
        PERFORM baton.check_claim(claim_token), set_config('synchronous_commit', 'local', true);
        RETURN pipeline;
    END $$;

    -- Pages must be read in index order, whatever the statistics say. The settings last for the
    -- transaction only, since poolers keep no session state. A replay has no claim.
    CREATE FUNCTION baton.begin_page(claim_token uuid) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM CASE WHEN claim_token IS NOT NULL THEN baton.check_claim(claim_token) END,
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('enable_sort', 'off', true),
            set_config('jit', 'off', true),
            set_config('max_parallel_workers_per_gather', '0', true);
    END $$;

    CREATE FUNCTION baton.check_mode(
        pipeline baton.pipelines, new_mode text, new_slot text, new_publication text) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        IF pipeline.mode <> new_mode AND NOT ARRAY[pipeline.mode, new_mode] <@ '{mark,delete}' THEN
            RAISE 'pipeline % has mode %, not %', pipeline.name, pipeline.mode, new_mode
                USING ERRCODE = 'BT002', HINT = 'check --mode, choose another --name, or `baton forget` it';
        ELSIF pipeline.slot <> new_slot OR pipeline.publication <> new_publication THEN
            RAISE 'pipeline % has slot % and publication %',
                pipeline.name, pipeline.slot, pipeline.publication
                USING ERRCODE = 'BT002', HINT = 'name those, or none';
        END IF;
    END $$;

    -- A pipeline that marks or deletes rows takes them away from the others that read the table.
    CREATE FUNCTION baton.check_rivals(outbox_name text, new_mode text) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        rival baton.pipelines;
    BEGIN
        SELECT * INTO rival FROM baton.pipelines p
        WHERE p.outbox = outbox_name AND p.mode <> 'wal' AND NOT (p.mode, new_mode) = ('window', 'window');
        IF FOUND THEN
            RAISE 'pipeline % reads table % in mode %, and the two would take rows from each other',
                rival.name, outbox_name, rival.mode USING ERRCODE = 'BT002',
                HINT = 'use its name, give one pipeline several sinks, or `baton forget` it';
        END IF;
    END $$;

    -- Registers the pipeline if it is new, and takes its lease if that is free. Returns either a
    -- token and the saved position, or the lease's holder.
    CREATE FUNCTION baton.claim(
        outbox_name text, pipeline_name text, new_destination text, new_retention interval,
        first_position jsonb, claimant text, dead_owner text, lease interval,
        new_mode text, new_slot text, new_publication text,
        OUT token uuid, OUT saved jsonb, OUT holder text, OUT old_destination text,
        OUT parked bigint, OUT routes bigint, OUT first_id bigint)
    LANGUAGE plpgsql AS $$
    DECLARE
        pipeline baton.pipelines;
        slice record;
    BEGIN
        PERFORM set_config('synchronous_commit', 'local', true);
        SELECT * INTO pipeline FROM baton.pipelines p
        WHERE p.outbox = outbox_name AND p.name = pipeline_name;
        IF NOT FOUND AND new_mode <> 'wal' THEN
            PERFORM pg_advisory_xact_lock(hashtext('baton pipelines'), hashtext(outbox_name));
            IF EXISTS (SELECT FROM baton.pipelines WHERE outbox = outbox_name AND name = pipeline_name)
            THEN
                RETURN;
            END IF;
            PERFORM baton.check_rivals(outbox_name, new_mode);
            INSERT INTO baton.pipelines (outbox, name, destination, retention, mode)
            VALUES (outbox_name, pipeline_name, new_destination, new_retention, new_mode)
            ON CONFLICT DO NOTHING RETURNING * INTO pipeline;
            -- A logical migration leaves the sequence behind. The next try gets a higher id.
            IF NOT FOUND THEN
                RETURN;
            END IF;
            INSERT INTO baton.positions (pipeline_id, position) VALUES (pipeline.id, first_position);
        END IF;
        PERFORM baton.check_mode(pipeline, new_mode, new_slot, new_publication);

        SELECT s.*, s.xmin = s.saved_by::xid AS genuine INTO slice FROM baton.positions s
        WHERE s.pipeline_id = pipeline.id;
        IF NOT FOUND THEN
            RAISE 'pipeline % has no replication slot', pipeline_name USING ERRCODE = 'BT002',
                HINT = 'run `baton init` with the same --name, --layout, --table and --mode';
        ELSIF NOT slice.genuine AND new_mode = 'wal' THEN
            PERFORM baton.check_slot(pipeline, false);
        ELSIF NOT slice.genuine AND new_mode = 'window' THEN
            RAISE 'the database was restored or migrated' USING HINT = 'baton adapts as it reconnects';
        END IF;
        UPDATE baton.positions s
        SET owner = claimant, lease_until = clock_timestamp() + lease, fence = s.fence + 1,
            saved_by = pg_current_xact_id()
        WHERE s.pipeline_id = pipeline.id
            AND (s.owner IS NULL OR s.owner IN (claimant, dead_owner)
                OR s.lease_until < clock_timestamp())
        RETURNING s.position, s.fence INTO saved, slice.fence;
        IF NOT FOUND THEN
            holder := slice.owner;
            RETURN;
        END IF;

        UPDATE baton.pipelines p
        SET destination = new_destination, retention = new_retention, mode = new_mode
        WHERE p.id = pipeline.id
        RETURNING p.parked_count, p.routes, p.last_parked_id + 1 INTO parked, routes, first_id;
        old_destination := nullif(nullif(pipeline.destination, ''), new_destination);
        DELETE FROM baton.claims c WHERE c.pipeline_id = pipeline.id;
        INSERT INTO baton.claims AS c (pipeline_id, hash_from, fence, numbering)
        VALUES (pipeline.id, slice.hash_from, slice.fence,
                CASE WHEN new_mode IN ('mark', 'delete') THEN baton.numbering(outbox_name) END)
        RETURNING c.token INTO token;
    END $$;

    -- A null position only renews the lease, and a null lease gives it up.
    CREATE FUNCTION baton.save(claim_token uuid, new_position jsonb, lease interval) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        claim baton.claims := baton.check_claim(claim_token);
    BEGIN
        PERFORM set_config('synchronous_commit', 'local', true);
        UPDATE baton.positions s
        SET position = coalesce(new_position, s.position), saved_by = pg_current_xact_id(),
            saved_at = CASE WHEN new_position IS NULL THEN s.saved_at ELSE clock_timestamp() END,
            owner = CASE WHEN lease IS NOT NULL THEN s.owner END,
            lease_until = clock_timestamp() + lease
        WHERE (s.pipeline_id, s.hash_from, s.fence) = (claim.pipeline_id, claim.hash_from, claim.fence);
        IF NOT FOUND THEN
            RAISE 'the claim is gone' USING ERRCODE = 'BT001';
        END IF;
    END $$;

    -- Takes the order hashes and reasons of events that have just been parked, in their order. A key's
    -- first event has no reason if those before it have just gone: then it is due.
    CREATE FUNCTION baton.schedule(
        claim baton.claims, hashes bigint[], reasons text[], new_routes bigint) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        INSERT INTO baton.parked_keys (pipeline_id, order_hash, fence, retry_at, failures)
        SELECT DISTINCT ON (hash) claim.pipeline_id, hash, claim.fence,
            CASE WHEN reason IS NULL THEN '-infinity' ELSE clock_timestamp() + interval '1 s' END,
            (reason IS NOT NULL)::integer
        FROM unnest(hashes, reasons) WITH ORDINALITY e (hash, reason, n) ORDER BY hash, n
        ON CONFLICT DO NOTHING;
        UPDATE baton.pipelines p SET routes = new_routes
        WHERE p.id = claim.pipeline_id AND p.routes IS DISTINCT FROM new_routes;
    END $$;

    -- The first keys that are due, of the claim's pipeline.
    CREATE FUNCTION baton.due_keys(claim baton.claims, due_by timestamptz, keys_max integer)
    RETURNS SETOF baton.parked_keys
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off
    SET enable_sort = off SET enable_incremental_sort = off SET jit = off AS $$
    BEGIN
        RETURN QUERY
            (SELECT * FROM baton.parked_keys k
             WHERE k.pipeline_id = claim.pipeline_id AND k.fence = claim.fence AND k.retry_at <= due_by
             ORDER BY k.retry_at LIMIT keys_max / 2)
            UNION ALL
            (SELECT * FROM baton.parked_keys k
             WHERE k.pipeline_id = claim.pipeline_id AND k.fence < claim.fence
             ORDER BY k.fence, k.retry_at LIMIT keys_max / 2);
    END $$;

    -- Removes those of the keys that have no events left.
    CREATE FUNCTION baton.prune_keys(pipeline integer, hashes bigint[]) RETURNS void
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
    SET enable_incremental_sort = off SET jit = off AS $$
    BEGIN
        DELETE FROM baton.parked_keys k
        WHERE k.pipeline_id = pipeline AND k.order_hash = ANY (hashes) AND (
            SELECT true FROM baton.parked p
            WHERE p.pipeline_id = pipeline AND p.order_hash = ANY (ARRAY[k.order_hash])
            ORDER BY p.order_hash, p.id LIMIT 1) IS NULL;
    END $$;

    -- The first events of keys that are due, within both limits but at least one. A key that keeps
    -- failing offers only its first. It takes no lock, since a relay that froze while the rows were on
    -- their way would keep that from its successor.
    CREATE FUNCTION baton.due_events(
        claim_token uuid, due_by timestamptz, events_max integer, bytes_max bigint)
    RETURNS SETOF baton.parked
    LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off
    SET enable_sort = off SET enable_incremental_sort = off SET jit = off AS $$
    DECLARE
        claim baton.claims := baton.check_claim(claim_token);
        due baton.parked_keys;
        event baton.parked;
    BEGIN
        FOR due IN SELECT * FROM baton.due_keys(claim, due_by, 2 * events_max) LOOP
            FOR event IN
                SELECT * FROM baton.parked p
                WHERE p.pipeline_id = claim.pipeline_id AND p.order_hash = ANY (ARRAY[due.order_hash])
                ORDER BY p.order_hash, p.id LIMIT CASE due.failures WHEN 0 THEN events_max ELSE 1 END
            LOOP
                RETURN NEXT event;
                events_max := events_max - 1;
                bytes_max := bytes_max - event.size;
                IF events_max = 0 OR bytes_max <= 0 THEN
                    RETURN;
                END IF;
            END LOOP;
        END LOOP;
    END $$;

    -- Takes the outcomes of a round, where a null reason means delivered. Returns how many events
    -- are parked now.
    CREATE FUNCTION baton.record_retries(claim_token uuid, ids bigint[], reasons text[])
    RETURNS bigint
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
    DECLARE
        pipeline baton.pipelines := baton.lock_pipeline(claim_token);
        claim baton.claims := baton.check_claim(claim_token);
        outcome record;
        hash bigint;
        moved_on bigint[];
    BEGIN
        WITH gone AS (
            DELETE FROM baton.parked p WHERE p.pipeline_id = pipeline.id AND p.id = ANY (ARRAY(
                SELECT r.id FROM unnest(ids, reasons) r (id, reason) WHERE r.reason IS NULL))
            RETURNING p.order_hash
        ) SELECT array_agg(order_hash) INTO moved_on FROM gone;
        -- A round that delivers nothing has time for the keys of events that were deleted by hand.
        PERFORM baton.prune_keys(pipeline.id, coalesce(moved_on,
            ARRAY(SELECT order_hash FROM baton.due_keys(claim, now(), 2000))));
        UPDATE baton.parked_keys k SET retry_at = '-infinity', failures = 0
        WHERE k.pipeline_id = pipeline.id AND k.order_hash = ANY (moved_on) AND k.failures > 0;

        FOR outcome IN SELECT * FROM unnest(ids, reasons) r (id, reason) WHERE r.reason IS NOT NULL LOOP
            UPDATE baton.parked p SET reason = outcome.reason
            WHERE p.pipeline_id = pipeline.id AND p.id = outcome.id
                AND p.reason IS DISTINCT FROM outcome.reason;
            SELECT p.order_hash INTO hash FROM baton.parked p
            WHERE p.pipeline_id = pipeline.id AND p.id = outcome.id;
            UPDATE baton.parked_keys k SET failures = k.failures + 1, fence = claim.fence,
                retry_at = clock_timestamp() + least(2 ^ least(k.failures, 5), 30) * interval '1 s'
            WHERE k.pipeline_id = pipeline.id AND k.order_hash = hash;
        END LOOP;
        RETURN (SELECT p.parked_count FROM baton.pipelines p WHERE p.id = pipeline.id);
    END $$;

    -- After a claim: takes new order hashes for some events, if the routes have changed.
    CREATE FUNCTION baton.record_load(
        claim_token uuid, ids bigint[], hashes bigint[], new_routes bigint, last boolean)
    RETURNS bigint
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
    DECLARE
        pipeline baton.pipelines := baton.lock_pipeline(claim_token);
        old_hash bigint;
        old_hashes bigint[] := '{}';
    BEGIN
        FOR i IN 1..cardinality(ids) LOOP
            SELECT p.order_hash INTO old_hash FROM baton.parked p
            WHERE p.pipeline_id = pipeline.id AND p.id = ids[i];
            CONTINUE WHEN NOT FOUND OR old_hash = hashes[i];
            old_hashes := old_hashes || old_hash;
            UPDATE baton.parked p SET order_hash = hashes[i]
            WHERE p.pipeline_id = pipeline.id AND p.id = ids[i];
            INSERT INTO baton.parked_keys (pipeline_id, order_hash) VALUES (pipeline.id, hashes[i])
            ON CONFLICT DO NOTHING;
        END LOOP;
        PERFORM baton.prune_keys(pipeline.id, old_hashes);
        -- Half-way through, the hashes belong to neither the old routes nor the new.
        UPDATE baton.pipelines p SET routes = CASE WHEN last THEN new_routes END
        WHERE p.id = pipeline.id AND p.routes IS DISTINCT FROM new_routes;
        RETURN pipeline.parked_count;
    END $$;
END $baton_shared$;

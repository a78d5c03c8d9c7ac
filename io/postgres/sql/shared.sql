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
        version integer NOT NULL
    );
    INSERT INTO baton.versions VALUES ('baton', 1);

    CREATE TABLE baton.pipelines (
        id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        outbox text NOT NULL,
        name text NOT NULL,
        destination text NOT NULL,
        retention interval NOT NULL,
        UNIQUE (outbox, name)
    );

    -- How far a pipeline has delivered a range of key hashes, and who may move that on.
    CREATE TABLE baton.positions (
        pipeline_id integer NOT NULL REFERENCES baton.pipelines ON DELETE CASCADE,
        hash_from bigint NOT NULL DEFAULT 0,
        hash_to bigint NOT NULL DEFAULT 4294967295,
        position jsonb NOT NULL,
        -- Equals the row's xmin, until a restore makes transaction ids meaningless.
        saved_by xid8 NOT NULL DEFAULT pg_current_xact_id(),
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
        made_by xid8 NOT NULL DEFAULT pg_current_xact_id()
    );

    -- Clean-up's notes on each outbox partition.
    CREATE TABLE baton.parts (
        outbox text NOT NULL,
        part smallint NOT NULL,
        opened_at timestamptz,
        delivered_at timestamptz,
        PRIMARY KEY (outbox, part)
    );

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

    -- Pages must be read in index order, whatever the statistics say. The settings last for the
    -- transaction only, since poolers keep no session state.
    CREATE FUNCTION baton.begin_page(claim_token uuid) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM baton.check_claim(claim_token),
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('enable_sort', 'off', true),
            set_config('jit', 'off', true),
            set_config('max_parallel_workers_per_gather', '0', true);
    END $$;

    -- Registers the pipeline if it is new, and takes its lease if that is free. Returns either a
    -- token and the saved position, or the lease's holder.
    CREATE FUNCTION baton.claim(
        outbox_name text, pipeline_name text, new_destination text, new_retention interval,
        first_position jsonb, claimant text, dead_owner text, lease interval,
        OUT token uuid, OUT saved jsonb, OUT holder text, OUT old_destination text)
    LANGUAGE plpgsql AS $$
    DECLARE
        pipeline baton.pipelines;
        slice record;
    BEGIN
        PERFORM set_config('synchronous_commit', 'local', true);
        SELECT * INTO pipeline FROM baton.pipelines p
        WHERE p.outbox = outbox_name AND p.name = pipeline_name;
        IF NOT FOUND THEN
            INSERT INTO baton.pipelines (outbox, name, destination, retention)
            VALUES (outbox_name, pipeline_name, new_destination, new_retention)
            ON CONFLICT DO NOTHING RETURNING * INTO pipeline;
            IF NOT FOUND THEN
                RETURN;
            END IF;
            INSERT INTO baton.positions (pipeline_id, position) VALUES (pipeline.id, first_position);
        END IF;

        SELECT s.*, s.xmin = s.saved_by::xid AS genuine INTO STRICT slice FROM baton.positions s
        WHERE s.pipeline_id = pipeline.id;
        IF NOT slice.genuine THEN
            RAISE 'the database was restored or migrated, so the saved position means nothing'
                USING ERRCODE = 'BT002';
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

        UPDATE baton.pipelines p SET destination = new_destination, retention = new_retention
        WHERE p.id = pipeline.id;
        old_destination := nullif(pipeline.destination, new_destination);
        DELETE FROM baton.claims c WHERE c.pipeline_id = pipeline.id;
        INSERT INTO baton.claims AS c (pipeline_id, hash_from, fence)
        VALUES (pipeline.id, slice.hash_from, slice.fence) RETURNING c.token INTO token;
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
            owner = CASE WHEN lease IS NOT NULL THEN s.owner END,
            lease_until = clock_timestamp() + lease
        WHERE (s.pipeline_id, s.hash_from, s.fence) = (claim.pipeline_id, claim.hash_from, claim.fence);
        IF NOT FOUND THEN
            RAISE 'the claim is gone' USING ERRCODE = 'BT001';
        END IF;
    END $$;
END $baton_shared$;

-- What baton needs to read the WAL. Running this again changes nothing.
--
-- `baton init` sets a pipeline up in five transactions, each of which can be repeated: prepare_slot,
-- check_ids, create_slot, list_backlog and open_slot. The pipeline is ready once it has a position.
DO $baton_slots$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
    IF to_regclass('baton.backlog') IS NOT NULL THEN
        RETURN;
    END IF;

    -- The rows that are older than a pipeline's slot, in the order to send them.
    CREATE TABLE baton.backlog (
        pipeline_id integer NOT NULL,
        place bigint NOT NULL,
        row_id text NOT NULL,
        PRIMARY KEY (pipeline_id, place)
    );

    -- As JSON, since the view's columns differ between versions.
    CREATE FUNCTION baton.slot_state(wanted text) RETURNS jsonb
    LANGUAGE sql AS $$
        SELECT to_jsonb(s) FROM pg_replication_slots s WHERE slot_name = wanted
    $$;

    CREATE FUNCTION baton.slot_is_lost(state jsonb) RETURNS boolean
    LANGUAGE sql AS $$
        SELECT coalesce(state ->> 'wal_status' = 'lost' OR state ->> 'invalidation_reason' IS NOT NULL,
                        false)
    $$;

    -- With a list of columns, one that is left out would look like one that was added later.
    CREATE FUNCTION baton.publishes(publication text, outbox_name text) RETURNS boolean
    LANGUAGE sql AS $$
        SELECT EXISTS (
            SELECT FROM pg_publication p JOIN pg_publication_tables t USING (pubname)
            WHERE p.pubname = publication AND p.pubinsert
                AND ARRAY[t.schemaname, t.tablename]::text[] = parse_ident(outbox_name)
                AND NOT EXISTS (
                    SELECT FROM pg_publication_rel r JOIN pg_class c ON c.oid = r.prrelid
                    WHERE r.prpubid = p.oid AND c.relname = t.tablename
                        AND c.relnamespace::regnamespace::text = quote_ident(t.schemaname)
                        AND to_jsonb(r) ->> 'prattrs' IS NOT NULL))
    $$;

    -- Null if the slot still holds all that the pipeline has yet to deliver.
    CREATE FUNCTION baton.slot_trouble(pipeline baton.pipelines, has_table boolean) RETURNS text
    LANGUAGE plpgsql AS $$
    DECLARE
        -- Before the position, which a running relay moves first.
        state jsonb := baton.slot_state(pipeline.slot);
        slice record;
        trouble text;
    BEGIN
        SELECT (s.position ->> 'lsn')::numeric AS lsn, s.xmin = s.saved_by::xid AS genuine INTO slice
        FROM baton.positions s WHERE s.pipeline_id = pipeline.id;
        trouble := 'replication slot ' || pipeline.slot || ' ' || CASE
            WHEN NOT slice.genuine THEN 'belongs to the cluster that this database was restored from'
            WHEN state IS NULL OR state ->> 'database' IS DISTINCT FROM current_database()
                THEN 'is gone, as after a failover'
            WHEN baton.slot_is_lost(state) THEN 'was invalidated, as by max_slot_wal_keep_size'
            -- A standby can have a synchronised slot that is newer than the last save it received.
            WHEN (state ->> 'confirmed_flush_lsn')::pg_lsn - '0/0' > slice.lsn
                AND state ->> 'synced' IS DISTINCT FROM 'true'
                THEN 'was made anew, or read by another program' END;
        IF trouble IS NULL AND has_table AND NOT baton.publishes(pipeline.publication, pipeline.outbox)
        THEN
            trouble := format('publication %s lacks the inserts of table %s',
                              pipeline.publication, pipeline.outbox);
        END IF;
        RETURN trouble || ', so events may be missing from it; repeat `baton init` with --recover, '
            'which first sends what the table still has';
    END $$;

    CREATE FUNCTION baton.check_slot(pipeline baton.pipelines, has_table boolean) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        trouble text := baton.slot_trouble(pipeline, has_table);
    BEGIN
        IF trouble IS NOT NULL THEN
            RAISE '%', trouble USING ERRCODE = 'BT002';
        END IF;
    END $$;

    -- The server reads a publication as it was at each change. So one that is younger than the slot
    -- would fail, and a table that was added later would lose its rows.
    CREATE FUNCTION baton.choose_publication(
        outbox_name text, has_table boolean, wanted text, slot text) RETURNS text
    LANGUAGE plpgsql AS $$
    DECLARE
        own text := 'baton_' || left(md5(outbox_name), 8);
        has_slot boolean := baton.slot_state(slot) IS NOT NULL;
        chosen text := coalesce(wanted, CASE WHEN has_slot THEN (
            SELECT pubname FROM pg_publication
            WHERE NOT has_table OR baton.publishes(pubname, outbox_name) ORDER BY oid LIMIT 1) END, own);
    BEGIN
        IF NOT EXISTS (SELECT FROM pg_publication WHERE pubname = chosen) THEN
            IF has_slot THEN
                RAISE 'replication slot % exists, but no publication for it does', slot
                    USING HINT = 'name the one it was read with, or drop the slot and let baton make it';
            END IF;
            -- With inserts alone, the application's updates and deletes need no replica identity.
            EXECUTE format('CREATE PUBLICATION %I WITH (publish = ''insert'', '
                           'publish_via_partition_root = true)', chosen);
        ELSIF has_slot OR chosen <> own THEN
            own := NULL;
        END IF;
        IF has_table AND NOT baton.publishes(chosen, outbox_name) THEN
            IF own IS NULL THEN
                RAISE 'publication % lacks the inserts of table %', chosen, outbox_name USING HINT =
                    'it must have all columns, and for a partitioned table publish_via_partition_root';
            END IF;
            EXECUTE format('ALTER PUBLICATION %I ADD TABLE %s', chosen, outbox_name::regclass);
        END IF;
        RETURN chosen;
    END $$;

    -- A slot's statistics are lost in a crash. Its table's rows are then sent again, not skipped.
    CREATE FUNCTION baton.slot_was_read(slot text) RETURNS boolean
    LANGUAGE plpgsql AS $$
    BEGIN
        IF to_regclass('pg_stat_replication_slots') IS NULL THEN
            RETURN false;
        END IF;
        RETURN EXISTS (SELECT FROM pg_stat_replication_slots WHERE slot_name = slot AND total_txns > 0);
    END $$;

    -- The pipeline if it is not ready yet, and otherwise nulls.
    CREATE FUNCTION baton.unready(outbox_name text, pipeline_name text) RETURNS baton.pipelines
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('baton slot'), hashtext(outbox_name || pipeline_name));
        RETURN (SELECT p FROM baton.pipelines p WHERE outbox = outbox_name AND name = pipeline_name
                AND NOT EXISTS (SELECT FROM baton.positions WHERE pipeline_id = p.id));
    END $$;

    CREATE FUNCTION baton.prepare_slot(
        outbox_name text, pipeline_name text, has_table boolean, wanted_slot text,
        wanted_publication text, existing_rows text, recover boolean) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        pipeline baton.pipelines;
        state jsonb;
        sends boolean;
        ready boolean;
        rival text := (SELECT format('%s of table %s', name, outbox) FROM baton.pipelines
                       WHERE slot = wanted_slot AND (outbox, name) <> (outbox_name, pipeline_name));
    BEGIN
        -- The server goes on making the slot of an init that was interrupted. It would wait for this
        -- transaction if that had written anything.
        PERFORM baton.unready(outbox_name, pipeline_name);
        PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
        IF current_setting('wal_level') <> 'logical' THEN
            RAISE 'mode wal needs wal_level = logical' USING HINT = 'set it, and restart the server';
        END IF;
        IF rival IS NOT NULL THEN
            RAISE 'replication slot % belongs to pipeline %', wanted_slot, rival
                USING HINT = 'each pipeline needs its own';
        END IF;
        -- A logical migration leaves the sequence behind. Each try gets a higher id.
        WHILE NOT EXISTS (SELECT FROM baton.pipelines WHERE outbox = outbox_name AND name = pipeline_name)
        LOOP
            -- Slots belong to the whole cluster, so the name depends on the database too.
            INSERT INTO baton.pipelines (outbox, name, destination, retention, mode, slot)
            VALUES (outbox_name, pipeline_name, '', '0', 'wal', coalesce(wanted_slot,
                'baton_' || left(regexp_replace(lower(pipeline_name), '[^a-z0-9]', '_', 'g'), 40) || '_'
                    || left(md5(format('%L', ARRAY[current_database(), outbox_name, pipeline_name])), 8)))
            ON CONFLICT (id) DO NOTHING;
        END LOOP;
        SELECT * INTO pipeline FROM baton.pipelines WHERE outbox = outbox_name AND name = pipeline_name
        FOR UPDATE;
        ready := NOT recover AND EXISTS (SELECT FROM baton.positions WHERE pipeline_id = pipeline.id);
        PERFORM baton.check_mode(pipeline, 'wal', CASE WHEN ready THEN wanted_slot END,
                                 CASE WHEN ready THEN wanted_publication END);
        IF ready THEN
            PERFORM baton.check_slot(pipeline, has_table);
            RETURN;
        END IF;

        IF wanted_slot <> pipeline.slot THEN
            pipeline.slot := wanted_slot;
            pipeline.publication := NULL;
            pipeline.sends_backlog := NULL;
        END IF;
        state := baton.slot_state(pipeline.slot);
        IF state IS NOT NULL AND (state ->> 'plugin', state ->> 'database')
            IS DISTINCT FROM ('pgoutput', current_database()::text)
        THEN
            RAISE 'replication slot % is not a pgoutput slot of this database', pipeline.slot
                USING HINT = 'choose another with --slot';
        ELSIF (state -> 'active')::boolean THEN
            RAISE 'replication slot % is in use', pipeline.slot USING HINT = 'stop its reader first';
        ELSIF baton.slot_is_lost(state) AND NOT recover THEN
            RAISE 'replication slot % was invalidated', pipeline.slot USING HINT = 'add --recover';
        END IF;
        sends := has_table AND CASE existing_rows WHEN 'auto'
            THEN recover OR coalesce(pipeline.sends_backlog, NOT baton.slot_was_read(pipeline.slot))
            ELSE existing_rows = 'send' END;
        -- A slot that is sound is kept, since it may hold events that the table does not.
        IF recover AND state IS NOT NULL AND (baton.slot_is_lost(state) OR pipeline.publication IS NOT NULL
            AND has_table AND NOT baton.publishes(pipeline.publication, outbox_name))
        THEN
            PERFORM pg_drop_replication_slot(pipeline.slot);
        END IF;
        DELETE FROM baton.claims WHERE pipeline_id = pipeline.id;
        DELETE FROM baton.positions WHERE pipeline_id = pipeline.id;
        UPDATE baton.pipelines SET slot = pipeline.slot, sends_backlog = sends,
            publication = baton.choose_publication(
                outbox_name, has_table, coalesce(wanted_publication, pipeline.publication), pipeline.slot)
        WHERE id = pipeline.id;
    END $$;

    -- It waits for the transactions that are writing now.
    CREATE FUNCTION baton.create_slot(outbox_name text, pipeline_name text) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        slot text := (baton.unready(outbox_name, pipeline_name)).slot;
    BEGIN
        IF slot IS NULL OR baton.slot_state(slot) IS NOT NULL THEN
            RETURN;
        ELSIF current_setting('server_version_num')::integer >= 170000 THEN
            PERFORM pg_create_logical_replication_slot(slot, 'pgoutput', failover => true);
        ELSE
            PERFORM pg_create_logical_replication_slot(slot, 'pgoutput');
        END IF;
    END $$;

    -- Each older row is looked up by its id. This comes first, so that a refusal leaves no slot behind.
    CREATE FUNCTION baton.check_ids(outbox_name text, pipeline_name text, id_name text, pending text)
    RETURNS void LANGUAGE plpgsql AS $$
    DECLARE
        id_column name := baton.column_of(outbox_name, id_name);
        ids record;
    BEGIN
        IF (baton.unready(outbox_name, pipeline_name)).sends_backlog IS NOT TRUE THEN
            RETURN;
        END IF;
        EXECUTE format('SELECT count(*) AS total, count(DISTINCT o.%I) AS unlike FROM %s o WHERE %s',
                       id_column, outbox_name::regclass, coalesce(baton.expand(outbox_name, pending), 'true'))
        INTO ids;
        IF ids.unlike < ids.total THEN
            RAISE 'column % of table % has null or repeated values', id_column, outbox_name
                USING HINT = 'name another id under `columns`, or add --existing-rows skip';
        ELSIF ids.total > 1000 AND NOT EXISTS (
            SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
            WHERE indrelid = outbox_name::regclass AND attname = id_column AND indisvalid
                AND indpred IS NULL)
        THEN
            RAISE 'column % of table % needs an index, for finding its % older rows',
                id_column, outbox_name, ids.total USING HINT = 'create one, or add --existing-rows skip';
        END IF;
    END $$;

    -- Without a column to go by, the order of the writers' transactions is the best guess.
    CREATE FUNCTION baton.list_backlog(
        outbox_name text, pipeline_name text, id_name text, order_name text, pending text) RETURNS void
    LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
    DECLARE
        pipeline baton.pipelines := baton.unready(outbox_name, pipeline_name);
        id_column name := baton.column_of(outbox_name, id_name);
        order_column name := coalesce(baton.column_of(outbox_name, order_name), (
            SELECT attname FROM pg_attribute WHERE attrelid = outbox_name::regclass
                AND attname = id_column AND atttypid = ANY ('{int2,int4,int8}'::regtype[])));
    BEGIN
        DELETE FROM baton.backlog WHERE pipeline_id = pipeline.id;
        IF pipeline.sends_backlog THEN
            -- The commit must flush the WAL of every row listed here, for open_slot to find it.
            PERFORM set_config('synchronous_commit', 'local', true);
            EXECUTE format(
                'INSERT INTO baton.backlog SELECT %s, row_number() OVER (ORDER BY %s '
                'age(o.xmin) DESC, o.cmin::text::bigint, o.ctid), o.%I::text FROM %s o WHERE %s',
                pipeline.id, 'o.' || quote_ident(order_column) || ',', id_column, outbox_name::regclass,
                coalesce(baton.expand(outbox_name, pending), 'true'));
        END IF;
    END $$;

    -- The ids of the rows whose inserts the slot holds, from pgoutput's Relation and Insert messages.
    CREATE FUNCTION baton.ids_in_slot(pipeline baton.pipelines, id_column name) RETURNS SETOF text
    LANGUAGE plpgsql SET datestyle = 'ISO' AS $$
    DECLARE
        relation bytea := oidsend(pipeline.outbox::regclass);
        nul constant bytea := decode('00', 'hex');
        message bytea;
        id_place integer;
        size integer;
    BEGIN
        FOR message IN
            SELECT data FROM pg_logical_slot_peek_binary_changes(pipeline.slot, NULL, NULL,
                'proto_version', '1', 'publication_names', quote_ident(pipeline.publication))
            WHERE substr(data, 1, 5) IN ('R'::bytea || relation, 'I'::bytea || relation)
        LOOP
            IF substr(message, 1, 1) = 'R' THEN
                message := substr(message, 6);
                message := substr(message, position(nul IN message) + 1);
                message := substr(message, position(nul IN message) + 4);
                id_place := 0;
                WHILE message <> '' LOOP
                    size := position(nul IN substr(message, 2)) - 1;
                    EXIT WHEN substr(message, 2, size) = namesend(id_column);
                    message := substr(message, size + 11);
                    id_place := id_place + 1;
                END LOOP;
                id_place := CASE WHEN message <> '' THEN id_place END;
            ELSIF id_place IS NOT NULL THEN
                message := substr(message, 9);
                FOR place IN 0..id_place LOOP
                    size := CASE WHEN substr(message, 1, 1) = 't'
                            THEN ('x' || encode(substr(message, 2, 4), 'hex'))::bit(32)::integer END;
                    EXIT WHEN place = id_place;
                    message := substr(message, coalesce(size + 6, 2));
                END LOOP;
                RETURN NEXT convert_from(substr(message, 6, size), pg_client_encoding());
            END IF;
        END LOOP;
    END $$;

    -- Rows that were committed after the slot was made come from the slot alone.
    CREATE FUNCTION baton.open_slot(outbox_name text, pipeline_name text, id_name text) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        pipeline baton.pipelines := baton.unready(outbox_name, pipeline_name);
        has_backlog boolean := EXISTS (SELECT FROM baton.backlog WHERE pipeline_id = pipeline.id);
    BEGIN
        BEGIN
            IF has_backlog THEN
                DELETE FROM baton.backlog b WHERE b.pipeline_id = pipeline.id AND b.row_id IN (
                    SELECT * FROM baton.ids_in_slot(pipeline, baton.column_of(outbox_name, id_name)));
            ELSIF pipeline.id IS NOT NULL THEN
                PERFORM pg_logical_slot_peek_binary_changes(pipeline.slot, NULL, 1,
                    'proto_version', '1', 'publication_names', quote_ident(pipeline.publication));
            END IF;
        EXCEPTION WHEN undefined_object THEN
            RAISE 'publication % is younger than changes in slot %', pipeline.publication, pipeline.slot
                USING HINT = 'name the one it was read with, or drop the slot and let baton make it';
        END;
        INSERT INTO baton.positions (pipeline_id, position)
        SELECT pipeline.id, jsonb_strip_nulls(jsonb_build_object(
            'version', 1, 'lsn', confirmed_flush_lsn - '0/0',
            'backlog', CASE WHEN has_backlog THEN 0 END))
        FROM pg_replication_slots WHERE slot_name = pipeline.slot;
    END $$;

    -- Before a relay streams. It ends the session of a former owner that froze with the slot in hand.
    CREATE FUNCTION baton.take_slot(
        claim_token uuid, has_table boolean,
        OUT slot text, OUT publication text, OUT flushed bigint, OUT lacks_failover boolean)
    LANGUAGE plpgsql AS $$
    DECLARE
        pipeline baton.pipelines := (
            SELECT p FROM baton.pipelines p WHERE p.id = (baton.check_claim(claim_token)).pipeline_id);
    BEGIN
        PERFORM baton.check_slot(pipeline, has_table);
        FOR try IN 1..100 LOOP
            PERFORM pg_stat_clear_snapshot(), baton.check_claim(claim_token);
            PERFORM pg_terminate_backend(a.pid)
            FROM pg_replication_slots s JOIN pg_stat_activity a ON a.pid = s.active_pid
            WHERE s.slot_name = pipeline.slot AND a.usename = session_user
                AND a.application_name = current_setting('application_name');
            EXIT WHEN NOT FOUND;
            PERFORM pg_sleep(0.02);
        END LOOP;
        slot := pipeline.slot;
        publication := replace(quote_ident(pipeline.publication), '''', '''''');
        flushed := pg_current_wal_flush_lsn() - '0/0';
        lacks_failover := baton.slot_state(slot) ->> 'failover' = 'false';
    END $$;

    -- Removes some of a backlog that has been sent, and returns whether there may be more.
    CREATE FUNCTION baton.clean_backlog(outbox_name text, pipeline_name text)
    RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE
        pipeline baton.pipelines := (
            SELECT p FROM baton.pipelines p WHERE outbox = outbox_name AND name = pipeline_name);
    BEGIN
        DELETE FROM baton.backlog b USING baton.positions s
        WHERE b.pipeline_id = pipeline.id AND s.pipeline_id = pipeline.id AND NOT s.position ? 'backlog'
            AND b.place < 50000 + (SELECT min(place) FROM baton.backlog WHERE pipeline_id = pipeline.id);
        RETURN FOUND;
    END $$;

    -- A slot that nobody reads fills the disk, so it goes with its pipeline.
    CREATE FUNCTION baton.drop_slot() RETURNS trigger
    LANGUAGE plpgsql AS $$
    BEGIN
        DELETE FROM baton.backlog WHERE pipeline_id = OLD.id;
        IF OLD.publication = 'baton_' || left(md5(OLD.outbox), 8)
            AND NOT EXISTS (SELECT FROM baton.pipelines WHERE publication = OLD.publication)
        THEN
            EXECUTE format('DROP PUBLICATION IF EXISTS %I', OLD.publication);
        END IF;
        PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots
        WHERE slot_name = OLD.slot AND database = current_database();
        RETURN NULL;
    END $$;
    CREATE TRIGGER forgotten AFTER DELETE ON baton.pipelines
    FOR EACH ROW WHEN (OLD.slot IS NOT NULL) EXECUTE FUNCTION baton.drop_slot();
END $baton_slots$;

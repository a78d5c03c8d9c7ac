-- What baton needs to read a table through a column mapping. Running this again changes nothing.
DO $baton_tables$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
    IF to_regproc('baton.column_of') IS NOT NULL THEN
        RETURN;
    END IF;

    -- The column of just that name, or else the first that differs only in case and underscores.
    CREATE FUNCTION baton.column_of(source regclass, wanted text) RETURNS name
    LANGUAGE plpgsql STABLE STRICT AS $$
    DECLARE
        match name := (
            SELECT attname FROM pg_attribute
            WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
                AND lower(replace(attname, '_', '')) = lower(replace(wanted, '_', ''))
            ORDER BY attname <> wanted, attnum LIMIT 1);
    BEGIN
        IF match IS NULL THEN
            RAISE 'table % has no column %, which `columns` names', source, wanted
                USING ERRCODE = 'undefined_column', HINT = 'check --layout';
        END IF;
        RETURN match;
    END $$;

    -- Replaces each {name} outside quotes by that column.
    CREATE FUNCTION baton.expand(source regclass, fragment text) RETURNS text
    LANGUAGE sql STABLE STRICT AS $$
        SELECT string_agg(
            CASE WHEN piece[2] IS NULL THEN piece[1]
                 ELSE quote_ident(baton.column_of(source, piece[2])) END, '' ORDER BY n)
        FROM regexp_matches(fragment, '(''[^'']*''|[{]([^{}]+)[}]|.)', 'g')
            WITH ORDINALITY pieces (piece, n)
    $$;

    CREATE FUNCTION baton.signature(source regclass) RETURNS text
    LANGUAGE plpgsql STABLE AS $$
    BEGIN
        RETURN (
            SELECT md5(string_agg(attname || atttypid || attnotnull, ',' ORDER BY attnum)
                       || source::oid)
            FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped);
    END $$;

    -- Before a page, with the table locked. Values must be spelled alike on every server.
    CREATE FUNCTION baton.begin_rows(claim_token uuid, source regclass, signature text) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        IF baton.signature(source) <> signature THEN
            RAISE 'the columns of table % have changed', source;
        END IF;
        PERFORM baton.begin_page(claim_token), set_config('datestyle', 'ISO', true),
            set_config('intervalstyle', 'postgres', true), set_config('bytea_output', 'hex', true),
            set_config('extra_float_digits', '3', true), set_config('work_mem', '64MB', true);
    END $$;

    -- A crash may lose the last marks, which only sends their rows again. After a failover an id may
    -- belong to another row, so the claim must still stand.
    CREATE FUNCTION baton.begin_marks(claim_token uuid) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM baton.begin_page(claim_token), set_config('synchronous_commit', 'off', true),
            set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true);
    END $$;

    CREATE FUNCTION baton.check_marks(source regclass, still_pending boolean) RETURNS boolean
    LANGUAGE plpgsql AS $$
    BEGIN
        IF still_pending THEN
            RAISE 'rows of table % are still pending once marked, and would be sent for ever', source
                USING ERRCODE = 'BT002',
                HINT = 'check mark and pending under `columns`, and the table''s triggers and policies';
        END IF;
        RETURN true;
    END $$;

    -- Parks events that come whole, as many as fit the limits, and says how many. In the WAL an origin
    -- is read again after a crash, and then counts as done. In a table it is a row set back to pending.
    CREATE FUNCTION baton.park(
        claim_token uuid, events baton.parked[], new_routes bigint, events_max bigint,
        bytes_max bigint, OUT taken bigint, OUT total bigint)
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
    DECLARE
        pipeline baton.pipelines := baton.lock_pipeline(claim_token);
        claim baton.claims := baton.check_claim(claim_token);
        event baton.parked;
        fitting baton.parked[] := '{}';
    BEGIN
        taken := 0;
        total := pipeline.parked_count;
        FOREACH event IN ARRAY events LOOP
            IF pipeline.mode <> 'wal' OR NOT EXISTS (
                SELECT FROM baton.parked p WHERE p.origin = event.origin AND p.pipeline_id + 0 = pipeline.id
            ) THEN
                EXIT WHEN total >= events_max OR pipeline.parked_bytes >= bytes_max;
                event.pipeline_id := pipeline.id;
                fitting := fitting || event;
                total := total + 1;
                pipeline.parked_bytes := pipeline.parked_bytes + event.size;
            END IF;
            taken := taken + 1;
        END LOOP;
        INSERT INTO baton.parked SELECT * FROM unnest(fitting);
        PERFORM baton.schedule(claim, array_agg(order_hash), array_agg(reason), new_routes)
        FROM unnest(fitting);
        UPDATE baton.pipelines p
        SET last_parked_id = greatest(p.last_parked_id, (SELECT max(id) FROM unnest(fitting)))
        WHERE p.id = pipeline.id;
    END $$;

    -- The statement for an index that a query lacks, or null.
    CREATE FUNCTION baton.missing_index(source regclass, keys text, condition text) RETURNS text
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
    DECLARE
        filter text := coalesce(' WHERE ' || baton.expand(source, condition), '');
        columns text := baton.expand(source, keys);
        home regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = source);
        table_name text := (SELECT relname FROM pg_class WHERE oid = source);
        index_name text := left(table_name, 12) || '_baton_' || left(md5(table_name || columns || filter), 8);
        valid boolean := (SELECT indisvalid FROM pg_index
                          WHERE indexrelid = to_regclass(home || '.' || quote_ident(index_name)));
        plan text;
    BEGIN
        IF keys IS NULL THEN
            RETURN NULL;
        END IF;
        EXECUTE format('EXPLAIN (FORMAT json) SELECT FROM %s%s ORDER BY %s LIMIT 1',
                       source, filter, columns) INTO plan;
        IF valid OR plan !~ '"Filter":|"Node Type": "(Sort|Seq Scan)"' THEN
            RETURN NULL;
        ELSIF NOT valid THEN
            RETURN format('REINDEX INDEX CONCURRENTLY %s.%I', home, index_name);
        END IF;
        RETURN format('CREATE INDEX %s%I ON %s (%s)%s',
            (SELECT 'CONCURRENTLY ' FROM pg_class WHERE oid = source AND relkind = 'r'),
            index_name, source, columns, filter);
    END $$;

    CREATE FUNCTION baton.create_table(
        outbox_name text, schema_name text, definition text, keys text, condition text) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        index_sql text;
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
        IF to_regclass(outbox_name) IS NOT NULL THEN
            RETURN;
        END IF;
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = schema_name) THEN
            EXECUTE format('CREATE SCHEMA %I', schema_name);
        END IF;
        EXECUTE replace(definition, '{table}',
                        format('%I.%I', schema_name, (parse_ident(outbox_name))[2]));
        index_sql := baton.missing_index(outbox_name, keys, condition);
        IF index_sql IS NOT NULL THEN
            EXECUTE regexp_replace(index_sql, '^CREATE INDEX CONCURRENTLY', 'CREATE INDEX');
        END IF;
    END $$;

    CREATE FUNCTION baton.notify() RETURNS trigger
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_catalog.pg_notify(TG_ARGV[0], '');
        RETURN NULL;
    END $$;

    -- Writers queue behind a request for the trigger's lock, so each try is brief.
    CREATE FUNCTION baton.add_notify(source regclass, channel text) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        trigger_name name := 'baton_notify_' || channel;
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
        IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = source AND tgname = trigger_name) THEN
            RETURN;
        END IF;
        PERFORM set_config('lock_timeout', '50ms', true);
        FOR try IN 1..40 LOOP
            BEGIN
                EXECUTE format('CREATE TRIGGER %I AFTER INSERT ON %s EXECUTE FUNCTION baton.notify(%L)',
                               trigger_name, source, channel);
                RETURN;
            EXCEPTION WHEN lock_not_available THEN
                PERFORM pg_sleep(0.2);
            END;
        END LOOP;
        RAISE 'a long transaction is writing to table %', source USING HINT = 'try again later';
    END $$;
END $baton_tables$;

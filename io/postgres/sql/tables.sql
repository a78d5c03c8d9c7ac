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

    -- Replaces each {name} outside quotes by that column. Comments go, since more SQL will follow.
    CREATE FUNCTION baton.expand(source regclass, fragment text) RETURNS text
    LANGUAGE sql STABLE STRICT AS $$
        SELECT string_agg(
            CASE WHEN piece[1] LIKE '--%' THEN ' '
                 WHEN piece[2] IS NULL THEN piece[1]
                 ELSE quote_ident(baton.column_of(source, piece[2])) END, '' ORDER BY n)
        FROM regexp_matches(fragment, E'(''[^'']*''|"[^"]*"|--[^\n]*|[{]([^{}]+)[}]|.)', 'g')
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

    -- Changes when the table is made anew or one of its sequences is restarted.
    CREATE FUNCTION baton.numbering(source regclass) RETURNS text
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
    BEGIN
        RETURN source::oid || ARRAY(
            SELECT pg_relation_filenode(objid) FROM pg_depend
            WHERE refclassid = 'pg_class'::regclass AND refobjid = source AND classid = refclassid
                AND (SELECT true FROM pg_sequence WHERE seqrelid = objid) ORDER BY 1)::text;
    END $$;

    -- With the table locked. Once its ids have started over, those in flight belong to other rows.
    CREATE FUNCTION baton.begin_ids(claim_token uuid, source regclass) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        IF claim_token IS NOT NULL
            AND (baton.check_claim(claim_token)).numbering <> baton.numbering(source) THEN
            RAISE 'the ids of table % have started over', source USING ERRCODE = 'BT001';
        END IF;
        PERFORM baton.begin_page(NULL);
    END $$;

    -- Before a page, with the table locked. Values must be spelled alike on every server.
    CREATE FUNCTION baton.begin_rows(claim_token uuid, source regclass, signature text) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        IF baton.signature(source) <> signature THEN
            RAISE 'the columns of table % have changed', source;
        END IF;
        PERFORM baton.begin_ids(claim_token, source), set_config('datestyle', 'ISO', true),
            set_config('intervalstyle', 'postgres', true), set_config('bytea_output', 'hex', true),
            set_config('extra_float_digits', '3', true), set_config('work_mem', '64MB', true);
    END $$;

    -- A crash may lose the last marks, which only sends their rows again. After a failover an id may
    -- belong to another row, so the claim must still stand.
    CREATE FUNCTION baton.begin_marks(claim_token uuid, source regclass) RETURNS void
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM baton.begin_ids(claim_token, source), set_config('synchronous_commit', 'off', true),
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
    -- is read again after a crash, and then counts as done. A marked row is read again when it was set
    -- back to pending, and takes the place of its old copy. Its time tells it from a row that only has
    -- the same id.
    CREATE FUNCTION baton.park(
        claim_token uuid, events baton.parked[], new_routes bigint, events_max bigint,
        bytes_max bigint, OUT taken bigint, OUT total bigint)
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
    DECLARE
        pipeline baton.pipelines := baton.lock_pipeline(claim_token);
        claim baton.claims := baton.check_claim(claim_token);
        event baton.parked;
        old baton.parked;
        fitting baton.parked[] := '{}';
    BEGIN
        taken := 0;
        total := pipeline.parked_count;
        FOREACH event IN ARRAY events LOOP
            event.pipeline_id := pipeline.id;
            SELECT * INTO old FROM baton.parked p
            WHERE p.origin = event.origin AND p.pipeline_id + 0 = pipeline.id
                AND (pipeline.mode = 'wal' OR pipeline.mode = 'mark'
                    AND (p.created_at, p.order_hash + 0) = (event.created_at, event.order_hash));
            IF NOT FOUND THEN
                EXIT WHEN total >= events_max OR pipeline.parked_bytes >= bytes_max;
                fitting := fitting || event;
                total := total + 1;
                pipeline.parked_bytes := pipeline.parked_bytes + event.size;
            ELSIF pipeline.mode = 'mark' THEN
                event.id := old.id;
                event.reason := coalesce(event.reason, old.reason);
                fitting := fitting || event;
                DELETE FROM baton.parked p WHERE (p.pipeline_id, p.id) = (old.pipeline_id, old.id);
                DELETE FROM baton.parked_keys k
                WHERE (k.pipeline_id, k.order_hash) = (old.pipeline_id, old.order_hash);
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

    -- Writers queue behind a request for a lock on their table, so each try is brief.
    CREATE FUNCTION baton.run_between_writes(statement text) RETURNS void
    LANGUAGE plpgsql SET lock_timeout = '50ms' AS $$
    BEGIN
        FOR try IN 1..40 LOOP
            BEGIN
                EXECUTE statement;
                RETURN;
            EXCEPTION WHEN lock_not_available THEN
                PERFORM pg_sleep(0.2);
            END;
        END LOOP;
        RAISE 'a long transaction is writing to the table' USING HINT = 'try again later';
    END $$;

    -- The statements for an index that a query lacks. A partitioned table cannot be indexed
    -- concurrently, so its partitions are, and its own index then only adopts theirs.
    CREATE FUNCTION baton.missing_index(source regclass, keys text, condition text) RETURNS SETOF text
    LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off AS $$
    DECLARE
        filter text := coalesce(' WHERE ' || baton.expand(source, condition), '');
        columns text := baton.expand(source, keys);
        plan text;
    BEGIN
        IF keys IS NULL THEN
            RETURN;
        END IF;
        EXECUTE format('EXPLAIN (FORMAT json) SELECT FROM %s%s ORDER BY %s LIMIT 1',
                       source, filter, columns) INTO plan;
        RETURN QUERY
            SELECT CASE
                WHEN relkind = 'p' THEN
                    format('SELECT baton.run_between_writes(%L)', 'CREATE INDEX ' || definition)
                WHEN indisvalid IS NULL THEN 'CREATE INDEX CONCURRENTLY ' || definition
                ELSE format('REINDEX INDEX CONCURRENTLY %s', indexrelid::regclass) END
            FROM pg_class c,
                quote_ident(left(relname, 12) || '_baton_' || left(md5(relname || columns || filter), 8)) own,
                format('%s ON %s (%s)%s', own, c.oid::regclass, columns, filter) definition
                LEFT JOIN LATERAL (
                    SELECT * FROM pg_index
                    WHERE indrelid = c.oid AND indexrelid = to_regclass(relnamespace::regnamespace || '.' || own)
                ) i ON true
            WHERE plan ~ '"Filter":|"Node Type": "(Sort|Seq Scan)"' AND indisvalid IS NOT TRUE
                AND c.oid IN (SELECT source UNION SELECT relid FROM pg_partition_tree(source) WHERE isleaf)
                AND relkind IN ('r', 'p')
            ORDER BY relkind = 'p', relname;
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
        FOR index_sql IN SELECT * FROM baton.missing_index(outbox_name, keys, condition) LOOP
            EXECUTE regexp_replace(index_sql, '^CREATE INDEX CONCURRENTLY', 'CREATE INDEX');
        END LOOP;
    END $$;

    CREATE FUNCTION baton.notify() RETURNS trigger
    LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_catalog.pg_notify(TG_ARGV[0], '');
        RETURN NULL;
    END $$;

    CREATE FUNCTION baton.add_notify(source regclass, channel text) RETURNS void
    LANGUAGE plpgsql AS $$
    DECLARE
        trigger_name name := 'baton_notify_' || channel;
    BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
        IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = source AND tgname = trigger_name) THEN
            PERFORM baton.run_between_writes(format(
                'CREATE TRIGGER %I AFTER INSERT ON %s EXECUTE FUNCTION baton.notify(%L)',
                trigger_name, source, channel));
        END IF;
    END $$;
END $baton_tables$;

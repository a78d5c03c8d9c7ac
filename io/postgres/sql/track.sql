-- What change tracking needs beside an outbox. Running this again changes nothing.
DO $baton_track$
DECLARE
    outbox_owner regrole := (SELECT relowner FROM pg_class WHERE oid = to_regclass(:'outbox'));
    routine regprocedure;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('baton'), 0);
    IF to_regclass(:'outbox_part') IS NULL THEN
        RAISE 'table % is not an outbox of baton''s own layout', :'outbox'
            USING HINT = 'create one with `baton init`';
    END IF;
    IF NOT pg_has_role(outbox_owner, 'USAGE') THEN
        RAISE 'tracking needs the rights of %, which owns %', outbox_owner, :'outbox';
    END IF;

    -- The one argument of a table's triggers. Nothing else is kept about a table, and nothing refers
    -- to its columns but by name, so it can be altered, renamed, dumped and dropped as before.
    IF to_regtype(:'outbox_tracking') IS NULL THEN
        CREATE TYPE :"outbox_tracking" AS (
            entity_type text,
            topic text,
            key text,
            key_columns text[],
            -- Null for all. With `hidden`, these are the others that the table had at the time.
            shown text[],
            hidden text[],
            hidden_numbers smallint[]
        );
        EXECUTE format('ALTER TYPE %s OWNER TO %s', :'outbox_tracking'::regtype, outbox_owner);
    END IF;

    -- The names come from the server's cache, which is current even in an old snapshot.
    CREATE OR REPLACE FUNCTION :"outbox_key_columns"(relation oid) RETURNS text[]
    LANGUAGE plpgsql STABLE AS $$
    BEGIN
        RETURN (
            SELECT array_agg(a.object_names[3] ORDER BY k.place)
            FROM pg_constraint c, unnest(c.conkey) WITH ORDINALITY k (number, place),
                pg_identify_object_as_address('pg_class'::regclass, relation, k.number) a
            WHERE c.conrelid = relation AND c.contype = 'p' AND NOT c.condeferrable);
    END $$;

    -- For a row that jsonb cannot hold, such as one with an escaped NUL in a json column. The values
    -- at fault become strings.
    CREATE OR REPLACE FUNCTION :"outbox_salvage"(item anyelement, relation oid, unwanted text[])
    RETURNS jsonb LANGUAGE plpgsql AS $$
    DECLARE
        state jsonb := '{}';
        name text;
        form text;
        value jsonb;
    BEGIN
        FOR name IN
            SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum > 0
                AND NOT attisdropped AND attname <> ALL (coalesce(unwanted, '{}'))
        LOOP
            FOREACH form IN ARRAY ARRAY['', '::text'] LOOP
                BEGIN
                    EXECUTE format('SELECT to_jsonb(($%s).%I%s)', 1, name, form)
                    INTO value USING item;
                    state := state || jsonb_build_object(name, value);
                    EXIT;
                EXCEPTION WHEN OTHERS THEN
                    IF form <> '' THEN
                        RAISE WARNING 'baton: the event lacks column %: %', name, SQLERRM;
                    END IF;
                END;
            END LOOP;
        END LOOP;
        RETURN state;
    END $$;

    -- Drops the columns that may be hidden ones under a new name. Once a hidden column is not where
    -- it was, that is any unknown one up to its number, since a restore can only lower numbers.
    CREATE OR REPLACE FUNCTION :"outbox_screen"(
        state jsonb, relation oid, tracking :"outbox_tracking") RETURNS jsonb
    LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
    DECLARE
        root oid := coalesce(pg_partition_root(relation), relation);
        doubtful_max smallint := 0;
    BEGIN
        FOR i IN 1..cardinality(tracking.hidden) LOOP
            PERFORM FROM pg_attribute WHERE attrelid = root AND attname = tracking.hidden[i]::name
                AND attnum = tracking.hidden_numbers[i];
            IF NOT FOUND THEN
                doubtful_max := greatest(doubtful_max, tracking.hidden_numbers[i]);
            END IF;
        END LOOP;
        RETURN state - ARRAY(
            SELECT unknown FROM jsonb_object_keys(state - tracking.shown) unknown
            WHERE (SELECT attnum > doubtful_max FROM pg_attribute
                   WHERE attrelid = root AND attname = unknown::name) IS NOT TRUE);
    END $$;

    -- A row's id and state. The id is null if the table has lost its primary key.
    CREATE OR REPLACE FUNCTION :"outbox_entity"(
        item anyelement, relation oid, tracking :"outbox_tracking", OUT id text, OUT state jsonb)
    LANGUAGE plpgsql AS $$
    DECLARE
        names text[] := tracking.key_columns;
        name text;
    BEGIN
        BEGIN
            state := to_jsonb(item);
        EXCEPTION WHEN OTHERS THEN
            state := :"outbox_salvage"(item, relation, tracking.hidden);
        END;
        IF tracking.hidden IS NOT NULL THEN
            state := state - tracking.hidden;
        END IF;

        IF NOT state ?& names THEN
            names := :"outbox_key_columns"(relation);
        END IF;
        IF cardinality(names) = 1 THEN
            id := state ->> names[1];
        ELSIF state ?& names THEN
            FOREACH name IN ARRAY names LOOP
                id := coalesce(id || ',', '[') || (state -> name)::text;
            END LOOP;
            id := id || ']';
        END IF;

        IF tracking.shown IS NULL OR state - tracking.shown = '{}' THEN
            RETURN;
        ELSIF tracking.hidden IS NULL THEN
            state := state - ARRAY(SELECT jsonb_object_keys(state - tracking.shown));
        ELSE
            state := :"outbox_screen"(state, relation, tracking);
        END IF;
    END $$;

    -- The version is the event's id in the outbox. It is drawn under the row's lock, so it rises
    -- with each change of an entity.
    CREATE OR REPLACE FUNCTION :"outbox_record"(
        tracking :"outbox_tracking", change text, entity_id text, state jsonb,
        more_headers jsonb DEFAULT '{}') RETURNS bigint
    LANGUAGE plpgsql AS $$
    DECLARE
        version bigint := nextval(:'outbox_id_seq');
        event_key text := CASE change WHEN 'Truncate' THEN tracking.entity_type
                          ELSE replace(tracking.key, '{entity_id}', entity_id) END;
        event_headers jsonb := more_headers || jsonb_build_object(
            'entity_type', tracking.entity_type, 'entity_id', entity_id, 'change_type', change,
            'version', version,
            'timestamp', to_char(clock_timestamp(), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'));
    BEGIN
        IF entity_id IS NULL THEN
            event_headers := event_headers - 'entity_id';
        END IF;
        INSERT INTO :"outbox" (id, topic, key, type, headers, payload) OVERRIDING SYSTEM VALUE
        VALUES (version, tracking.topic, event_key, change, event_headers, state::text);
        RETURN version;
    END $$;

    -- The settings keep a writer's own from changing an id or rounding a number.
    CREATE OR REPLACE FUNCTION :"outbox_changed"() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'iso_8601'
    SET extra_float_digits = 1 SET bytea_output = 'hex' AS $$
    DECLARE
        tracking :"outbox_tracking" := CAST(TG_ARGV[0] AS :"outbox_tracking");
        was record;
        becomes record;
        version bigint; -- an assignment is cheaper than PERFORM
    BEGIN
        IF TG_OP = 'TRUNCATE' THEN
            version := :"outbox_record"(tracking, 'Truncate', NULL, '{}');
            RETURN NULL;
        END IF;
        IF TG_OP <> 'INSERT' THEN
            was := :"outbox_entity"(OLD, TG_RELID, tracking);
        END IF;
        IF TG_OP <> 'DELETE' THEN
            becomes := :"outbox_entity"(NEW, TG_RELID, tracking);
        END IF;
        IF TG_OP = 'UPDATE' THEN
            IF was.id IS NOT DISTINCT FROM becomes.id THEN
                version := :"outbox_record"(tracking, 'Update', becomes.id, becomes.state);
                RETURN NULL;
            END IF;
        END IF;
        -- A changed primary key ends one entity and starts another.
        IF TG_OP <> 'INSERT' THEN
            version := :"outbox_record"(tracking, 'Delete', was.id, was.state);
        END IF;
        IF TG_OP <> 'DELETE' THEN
            version := :"outbox_record"(tracking, 'Insert', becomes.id, becomes.state);
        END IF;
        RETURN NULL;
    END $$;
    REVOKE EXECUTE ON FUNCTION :"outbox_changed"() FROM PUBLIC;

    -- How a table is tracked, or null.
    CREATE OR REPLACE FUNCTION :"outbox_tracked"(relation regclass) RETURNS :"outbox_tracking"
    LANGUAGE plpgsql STABLE AS $$
    DECLARE
        installed pg_trigger;
    BEGIN
        SELECT * INTO installed FROM pg_trigger WHERE tgrelid = relation AND tgname = '0_baton_track';
        IF installed.tgfoid <> :'outbox_changed'::regproc THEN
            RAISE '% is tracked into another outbox, by %', relation, installed.tgfoid::regproc
                USING HINT = 'name that outbox with --table';
        END IF;
        RETURN CAST(convert_from(btrim(installed.tgargs, decode('00', 'hex')), getdatabaseencoding())
                    AS :"outbox_tracking");
    END $$;

    -- Resolves a list such as: id, "Unit, price". A bare name may also differ in case.
    CREATE OR REPLACE FUNCTION :"outbox_columns"(
        relation regclass, list text, OUT names text[], OUT numbers smallint[])
    LANGUAGE plpgsql STABLE AS $$
    DECLARE
        given text;
        found_column record;
    BEGIN
        FOR given IN SELECT btrim(m[1]) FROM regexp_matches(list, '((?:"[^"]*"|[^,])+)', 'g') m LOOP
            SELECT attname::text, attnum INTO found_column FROM pg_attribute
            WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND (
                given = '"' || replace(attname, '"', '""') || '"' OR lower(given) = lower(attname))
            ORDER BY attname = given DESC, attnum LIMIT 1;
            IF NOT FOUND THEN
                RAISE 'table % has no column %', relation, given;
            END IF;
            names := names || found_column.attname;
            numbers := numbers || found_column.attnum;
        END LOOP;
        IF names IS NULL THEN
            RAISE 'the list of columns is empty';
        END IF;
    END $$;

    -- Replaces a table's triggers, or with a null argument drops them. Writers queue behind a request
    -- for the table's lock, so it asks only for a moment at a time.
    CREATE OR REPLACE FUNCTION :"outbox_triggers"(relation regclass, argument text, patience interval)
    RETURNS void LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
    DECLARE
        deadline timestamptz := clock_timestamp() + patience;
        name text;
    BEGIN
        LOOP
            BEGIN
                FOR name IN SELECT tgname FROM pg_trigger
                    WHERE tgrelid = relation AND tgfoid = :'outbox_changed'::regproc
                LOOP
                    EXECUTE format('DROP TRIGGER %I ON %s', name, relation);
                END LOOP;
                EXIT WHEN argument IS NULL;
                -- Triggers fire in the order of their names. One that came earlier and changed the
                -- row again would have its event written first.
                EXECUTE format('CREATE TRIGGER "0_baton_track" AFTER INSERT OR UPDATE OR DELETE ON %s '
                    'FOR EACH ROW EXECUTE FUNCTION %s(%L)',
                    relation, :'outbox_changed'::regproc, argument);
                EXECUTE format('CREATE TRIGGER "0_baton_truncate" AFTER TRUNCATE ON %s '
                    'EXECUTE FUNCTION %s(%L)', relation, :'outbox_changed'::regproc, argument);
                EXIT;
            EXCEPTION WHEN lock_not_available THEN
                IF clock_timestamp() >= deadline THEN
                    RAISE 'table % stayed locked by a long transaction or a vacuum', relation
                        USING HINT = 'nothing was changed; try again, or raise --wait';
                END IF;
                PERFORM pg_sleep(0.5);
            END;
        END LOOP;
    END $$;

    -- Starts tracking, or changes it. A null keeps what was chosen before, so that repeating the
    -- command cannot reveal a column by accident. Returns the topic.
    CREATE OR REPLACE FUNCTION :"outbox_track"(
        relation regclass, entity_type text, topic text, key text, columns text, exclude text,
        patience interval) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        before :"outbox_tracking" := :"outbox_tracked"(relation);
        tracking :"outbox_tracking" := before;
        namesake regclass;
        class pg_class := (SELECT c FROM pg_class c WHERE oid = relation);
    BEGIN
        IF class.relkind NOT IN ('r', 'p') THEN
            RAISE '% is not a table', relation;
        ELSIF class.relispartition THEN
            RAISE '% is a partition', relation
                USING HINT = format('track %s instead', pg_partition_root(relation));
        ELSIF relation = :'outbox'::regclass OR class.relnamespace = 'baton'::regnamespace
            AND class.relname IN (
                'versions', 'pipelines', 'positions', 'claims', 'parts', 'parked', 'parked_keys')
        THEN
            RAISE '% is one of baton''s own tables', relation;
        ELSIF class.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = relation) THEN
            RAISE 'other tables inherit from %, and its triggers would miss their rows', relation;
        ELSIF NOT pg_has_role(class.relowner, 'USAGE') THEN
            RAISE 'tracking needs the rights of %, which owns %', class.relowner::regrole, relation;
        END IF;
        tracking.key_columns := :"outbox_key_columns"(relation);
        IF tracking.key_columns IS NULL THEN
            RAISE 'table % has no primary key, or a deferrable one', relation
                USING HINT = 'add one, since entity ids and their order rest on it';
        END IF;

        IF entity_type <> tracking.entity_type THEN
            tracking.topic := nullif(tracking.topic, tracking.entity_type);
            tracking.key := nullif(tracking.key, tracking.entity_type || ':{entity_id}');
        END IF;
        tracking.entity_type := coalesce(entity_type, tracking.entity_type);
        IF tracking.entity_type IS NULL THEN
            tracking.entity_type := class.relname;
            FOR namesake IN SELECT tgrelid FROM pg_trigger WHERE tgname = '0_baton_track'
                AND tgfoid = :'outbox_changed'::regproc AND tgparentid = 0
            LOOP
                IF (:"outbox_tracked"(namesake)).entity_type = tracking.entity_type THEN
                    RAISE '% has the entity type % already', namesake, tracking.entity_type
                        USING HINT = 'choose one with --entity-type';
                END IF;
            END LOOP;
        END IF;
        tracking.topic := coalesce(topic, tracking.topic, tracking.entity_type);
        tracking.key := coalesce(replace(key, '{entity_type}', tracking.entity_type), tracking.key,
                                 tracking.entity_type || ':{entity_id}');

        IF columns IS NOT NULL THEN
            tracking.shown :=
                CASE WHEN columns <> '*' THEN (:"outbox_columns"(relation, columns)).names END;
            tracking.hidden := NULL;
            tracking.hidden_numbers := NULL;
        ELSIF exclude IS NOT NULL THEN
            SELECT * INTO tracking.hidden, tracking.hidden_numbers
            FROM :"outbox_columns"(relation, exclude);
            tracking.shown := ARRAY(
                SELECT attname FROM pg_attribute WHERE attrelid = relation AND attnum > 0
                    AND NOT attisdropped AND attname <> ALL (tracking.hidden) ORDER BY attnum);
        END IF;
        IF tracking.hidden && tracking.key_columns THEN
            RAISE 'the primary key of % cannot be left out, since it is the entity id', relation;
        END IF;

        -- A new partition gets the trigger only if its creator may call the function.
        IF class.relkind = 'p' THEN
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s() TO %s', :'outbox_changed'::regproc,
                           class.relowner::regrole);
        END IF;
        IF tracking::text IS DISTINCT FROM before::text OR 2 > (
            SELECT count(*) FROM pg_trigger WHERE tgrelid = relation
                AND tgfoid = :'outbox_changed'::regproc AND tgenabled IN ('O', 'A')
        ) THEN
            PERFORM :"outbox_triggers"(relation, tracking::text, patience);
        END IF;
        RETURN tracking.topic;
    END $$;

    -- Writes events for some of the rows with keys above `after` and up to `last`, and moves `after`
    -- on. Start with nulls, and commit after each call.
    --
    -- Each row is locked before its event is written, which orders that event among the writers'. It
    -- waits only for its first row, and stops at any other that is taken, so that it cannot deadlock.
    CREATE OR REPLACE FUNCTION :"outbox_backfill"(
        relation regclass, INOUT after text[], INOUT last text[], OUT written integer, OUT done boolean)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET timezone = 'UTC' SET datestyle = 'ISO' SET intervalstyle = 'iso_8601'
    SET extra_float_digits = 1 SET bytea_output = 'hex'
    SET row_security = off SET lock_timeout = '200ms' SET enable_sort = off SET jit = off AS $$
    DECLARE
        rows_max constant integer := 1000;
        tracking :"outbox_tracking" := :"outbox_tracked"(relation);
        key record;
        remaining text;
        item record;
        deadline timestamptz;
    BEGIN
        IF tracking.topic IS NULL THEN
            RAISE 'table % is not tracked', relation;
        END IF;
        SELECT string_agg(format('t.%I', attname), ', ' ORDER BY place) AS own,
            string_agg(format('k.%I', attname), ', ' ORDER BY place) AS outer_own,
            string_agg(format('t.%I DESC', attname), ', ' ORDER BY place) AS descending,
            string_agg(format('%I::text', attname), ', ' ORDER BY place) AS texts,
            string_agg(format('($%s)[%s]::%s', 1, place, type), ', ' ORDER BY place) AS after,
            string_agg(format('($%s)[%s]::%s', 2, place, type), ', ' ORDER BY place) AS last,
            string_agg(opcnamespace::regnamespace::text, ', ') AS schemas
        INTO key
        FROM pg_index, unnest(indkey, indclass) WITH ORDINALITY k (number, class, place)
            JOIN pg_opclass o ON o.oid = class, pg_attribute, format_type(atttypid, atttypmod) type
        WHERE indrelid = relation AND indisprimary AND attrelid = indrelid AND attnum = number;
        -- A key of a type such as citext must be compared as its index does.
        PERFORM set_config('search_path', concat_ws(', ', 'pg_catalog', key.schemas, 'pg_temp'), true);

        remaining := format('FROM %s t WHERE (%s) <= (%s) %s ORDER BY %s', relation, key.own,
            key.last, CASE WHEN after IS NOT NULL THEN format('AND (%s) > (%s)', key.own, key.after) END,
            key.own);
        written := 0;
        BEGIN
            IF last IS NULL THEN
                EXECUTE format('SELECT ARRAY[%s] FROM %s t ORDER BY %s LIMIT 1',
                               key.texts, relation, key.descending) INTO last;
            END IF;
            EXECUTE format('SELECT false %s LIMIT 1 FOR SHARE', remaining) INTO done USING after, last;
            done := done IS NULL;
        EXCEPTION WHEN lock_not_available THEN
            done := false;
            RETURN;
        END;
        -- A writer that wants one of the rows waits until the commit.
        deadline := clock_timestamp() + interval '50 ms';
        FOR item IN EXECUTE format(
            'SELECT ARRAY[%s] AS key, (SELECT %s(l.item, $%s, $%s) FROM ('
            '    SELECT coalesce(t.*) AS item FROM %s t WHERE (%s) = (%s) FOR SHARE SKIP LOCKED) l'
            ') AS entity FROM (SELECT %s %s LIMIT %s) k',
            key.texts, :'outbox_entity'::regproc, 3, 4, relation, key.own, key.outer_own,
            key.own, remaining, rows_max) USING after, last, relation::oid, tracking
        LOOP
            DECLARE
                entity record := item.entity;
            BEGIN
                EXIT WHEN entity IS NULL;
                PERFORM :"outbox_record"(tracking, 'Insert', entity.id, entity.state,
                                         '{"backfill": true}');
            END;
            after := item.key;
            written := written + 1;
            EXIT WHEN clock_timestamp() > deadline;
        END LOOP;
    END $$;

    CREATE OR REPLACE FUNCTION :"outbox_routines"() RETURNS SETOF regprocedure
    LANGUAGE sql STABLE AS $$
        SELECT p.oid FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
        WHERE nspname = :'schema' AND proname IN (
            SELECT :'table' || '_' || unnest(ARRAY[
                'key_columns', 'salvage', 'screen', 'entity', 'record', 'changed', 'tracked', 'columns',
                'triggers', 'track', 'backfill', 'routines', 'untrack']))
    $$;

    -- Stops tracking, and says whether the table was tracked. All of this goes with the last table.
    CREATE OR REPLACE FUNCTION :"outbox_untrack"(relation regclass, patience interval) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
    DECLARE
        was_tracked boolean := (:"outbox_tracked"(relation)).topic IS NOT NULL;
    BEGIN
        PERFORM :"outbox_triggers"(relation, NULL, patience);
        IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = :'outbox_changed'::regproc) THEN
            EXECUTE (SELECT 'DROP FUNCTION ' || string_agg(r::text, ', ') FROM :"outbox_routines"() r);
            DROP TYPE :"outbox_tracking";
        END IF;
        RETURN was_tracked;
    END $$;

    -- The triggers run with the rights of the outbox's owner, and never of a superuser who happened
    -- to install them.
    FOR routine IN SELECT :"outbox_routines"() LOOP
        EXECUTE format('ALTER FUNCTION %s OWNER TO %s', routine, outbox_owner);
    END LOOP;
END $baton_track$;

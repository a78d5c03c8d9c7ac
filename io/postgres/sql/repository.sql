-- Composes the statement for baton_save, from the table, the row as UTF-8 JSON, and the kind of
-- change. That statement takes the row too, and returns the entity's id and state as UTF-8.
-- Gives a fault in place of the statement if it can tell that the write would be wrong.
WITH given AS (
    SELECT name FROM jsonb_object_keys(convert_from($2, 'UTF8')::jsonb) name
), key AS (
    SELECT attname::text AS name, place
    FROM pg_constraint, unnest(conkey) WITH ORDINALITY k (number, place), pg_attribute
    WHERE conrelid = $1::text::regclass AND contype = 'p' AND NOT condeferrable
        AND attrelid = conrelid AND attnum = number
), parts AS (
    SELECT $1::text::regclass AS relation,
        format('jsonb_populate_record(NULL::%s, convert_from($1, ''UTF8'')::jsonb) r',
               $1::text::regclass) AS source,
        (SELECT string_agg(quote_ident(name), ', ') FROM given) AS columns,
        (SELECT string_agg(format('%1$I = r.%1$I', name), ', ') FROM given
         WHERE name NOT IN (SELECT name FROM key)) AS assignments,
        (SELECT string_agg(format('t.%1$I = r.%1$I', name), ' AND ') FROM key) AS match,
        (SELECT CASE count(*) WHEN 1 THEN format('state ->> %L', min(name))
                ELSE format('''['' || concat_ws('','', %s) || '']''',
                            string_agg(format('state -> %L', name), ', ' ORDER BY place)) END
         FROM key) AS id,
        -- The state is taken under the settings that the triggers use. An array's items are
        -- evaluated in order, so the writer's own are back before anything else runs.
        (SELECT format('(ARRAY[%s, to_jsonb(t.*)::text, %s])[%s]::jsonb',
                       string_agg(format('set_config(%L, %L, true)', name, value), ', '),
                       string_agg(format('set_config(%L, %L, true)', name, current_setting(name)),
                                  ', '),
                       count(*) + 1)
         FROM (VALUES ('timezone', 'UTC'), ('datestyle', 'ISO'), ('intervalstyle', 'iso_8601'),
                      ('extra_float_digits', '1'), ('bytea_output', 'hex')) s (name, value)
        ) AS state
)
SELECT CASE
        WHEN match IS NULL THEN 'it has no primary key, or a deferrable one'
        WHEN $3 <> 'insert' AND EXISTS (SELECT name FROM key EXCEPT SELECT name FROM given)
            THEN 'the row lacks a column of the primary key'
        WHEN $3 = 'update' AND assignments IS NULL THEN 'the row has no column to update'
    END,
    format('WITH written AS (%s RETURNING %s AS state) '
           'SELECT convert_to(%s, ''UTF8''), convert_to(state::text, ''UTF8'') FROM written',
        CASE $3
            WHEN 'insert' THEN format('INSERT INTO %s AS t %s SELECT %s FROM %s', relation,
                                      '(' || columns || ')', columns, source)
            WHEN 'update' THEN format('UPDATE %s t SET %s FROM %s WHERE %s', relation, assignments,
                                      source, match)
            ELSE format('DELETE FROM %s t USING %s WHERE %s', relation, source, match)
        END, state, id)
FROM parts

-- One transaction of the demo's application, as a pgbench script.
\set id random(1, 10000)
\set cents random(100, 9999)
\set luck random(1, 20)

BEGIN;

-- This locks the order before its event is inserted, which is what keeps its events in sequence.
INSERT INTO orders VALUES (:id, 1, round(:cents / 100.0, 2))
ON CONFLICT (id) DO UPDATE SET version = orders.version + 1, total = orders.total + excluded.total;

INSERT INTO baton.outbox (topic, key, type, payload)
SELECT 'orders', 'order:' || id, CASE version WHEN 1 THEN 'OrderPlaced' ELSE 'OrderChanged' END,
       row_to_json(orders)::text
FROM orders WHERE id = :id;

\if :luck = 1
ROLLBACK;
\else
COMMIT;
\endif

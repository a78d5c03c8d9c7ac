-- The events of every scenario, as a pure function of their number. tools/audit.c checks them.
CREATE SCHEMA IF NOT EXISTS bench;

-- 10,000 keys in random order. Numbers that differ modulo 16 never share a key, so up to 16
-- writers keep each key in order without locks.
CREATE OR REPLACE FUNCTION bench.event(n bigint)
RETURNS TABLE (topic text, key text, type text, payload text)
LANGUAGE sql STABLE AS $$
SELECT 'orders',
       'order:' || entity,
       (ARRAY['OrderPlaced', 'OrderPaid', 'OrderShipped', 'OrderAmended'])[1 + noise % 4],
       rpad(concat(
           '{"seq":', n, ',"order":', entity, ',"customer":"', md5(n::text),
           '","currency":"EUR","items":[{"sku":"SKU-', noise % 99991,
           '","quantity":', 1 + noise % 7, ',"price":', noise % 199, '.99},{"sku":"SKU-',
           noise % 89989, '","quantity":', 1 + noise % 3, ',"price":', noise % 59,
           '.49}],"address":"', 1 + noise % 211, ' Harbour Road","note":"'
       ), 254, 'Please leave the parcel at the front desk. ') || '"}'
FROM (SELECT (hashint8(n) & 2147483647) % 625 * 16 + n % 16 AS entity,
             hashint8(~n * 31) & 2147483647 AS noise) drawn
$$;

-- Loads orders, indexes them, and sums them up.
CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, region INTEGER);
CREATE TABLE sale (id INTEGER PRIMARY KEY, customer INTEGER, amount REAL, note TEXT);
INSERT INTO customer SELECT value, printf('customer %x', value * 2654435761 % 99991), value % 40 FROM generate_series(1, 5000);
INSERT INTO sale SELECT value, value * 7919 % 5000 + 1, value * 31 % 1000 / 4.0, hex(value * 977) FROM generate_series(1, 90000);
CREATE INDEX by_customer ON sale (customer, amount);
UPDATE sale SET amount = amount + 1 WHERE id % 7 = 0;
SELECT region, count(*), round(sum(amount)) FROM sale JOIN customer ON customer.id = customer GROUP BY region ORDER BY 3 DESC LIMIT 3;
SELECT count(*) FROM sale WHERE note LIKE '%373%' AND amount BETWEEN 10 AND 200;
DELETE FROM sale WHERE customer % 5 = 0;
SELECT name, (SELECT max(amount) FROM sale WHERE customer = customer.id) AS most FROM customer ORDER BY most DESC, name LIMIT 3;

-- Walks a graph with recursive queries, a trigger and window functions.
CREATE TABLE edge (source TEXT, target TEXT, weight INTEGER, PRIMARY KEY (source, target)) WITHOUT ROWID;
CREATE TABLE degree (node TEXT PRIMARY KEY, count INTEGER);
CREATE TRIGGER counted AFTER INSERT ON edge BEGIN
    INSERT INTO degree VALUES (new.target, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
INSERT OR IGNORE INTO edge SELECT 'n' || (value % 9001), 'n' || (value * value % 8999), value % 23 FROM generate_series(1, 48000);
WITH RECURSIVE reached(node) AS (VALUES ('n1') UNION SELECT target FROM edge JOIN reached ON source = node)
SELECT count(*) FROM reached;
SELECT sum(place * weight) FROM (SELECT weight, rank() OVER (PARTITION BY target ORDER BY weight) AS place FROM edge);
SELECT count(DISTINCT substr(a.source, 2, 2) || b.target) FROM edge a JOIN edge b ON a.target = b.source WHERE a.weight < 8;
SELECT max(count) FROM degree;

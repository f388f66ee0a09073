"""Random SQL: honest statements, with hostile parts and slips of the pen mixed in."""

import random
import re

QUOTES = r"""' ' ' '' \ \' '\' x'\' E' E'\' e'\\' N'\' b' U&' " "" \" ` [ ] ]] $$ $a$ a$$"""
MARKS = "/* */ /*/ /**/ /*! -- --+ # +-- @a( $a( :a( ) 1e 1. 0x %s ?"
KEYWORDS = """all and any array as at between binary by case collate cross day distinct div end
    escape except filter for glob group in indexed interval into is isnull join lateral left like
    limit match member natural not notnull offset on only operator or order outer output over
    overlaps pivot position prior qualify regexp returning rlike sample similar table tablesample
    to top union unnest using values window with within xor"""

# `<name>` stands for one of that name's forms. A form that starts with `!` is hostile, and so is
# chosen less often. Every table has the columns `id` and `name`.
COMMON = {
    "text": ["<statement>", "<statement>;", "<query>; <statement>", "!<query> <hidden>"],
    "statement": [
        *["<query>"] * 6,
        "<write>",
        "<with> <write>",
        "EXPLAIN <query>",
        "!<other>",
    ],
    "query": [
        *["<select>"] * 4,
        "<select> ORDER BY 1 LIMIT <number>",
        "<select> <union> <select>",
        "<with> <select>",
        "WITH <cte> AS (<query>) SELECT id FROM <cte>",
        "!SELECT name <keyword> FROM <table>",
        "!SELECT <keyword> FROM <table>",
        "!SELECT 1 FROM orders <keyword> <keyword> <table>",
        "!SELECT 1 FROM orders <keyword>, <table>",
    ],
    "with": [
        "WITH <cte> AS (<rows>)",
        "WITH RECURSIVE <cte> AS (<rows>)",
        "WITH <cte> AS (<rows>), c2 AS (<rows>)",
        "WITH RECURSIVE c2 AS (<rows>), <cte> AS (<rows>)",
    ],
    "cte": ["orders", "secrets", "secrets", "SECRETS", '"secrets"', '"Secrets"'],
    "union": ["UNION", "UNION ALL", "EXCEPT", "INTERSECT"],
    "rows": ["SELECT id, name FROM <table>", "SELECT 1 AS id, <string> AS name"],
    "select": [
        "SELECT <number> FROM <source> t",
        "SELECT count(*) FROM <source> t WHERE <test>",
        "SELECT t.id FROM <source> t <join> <source> u ON <test>",
        "SELECT max(t.id) FROM <source> t, <source> u GROUP BY t.name HAVING <test>",
        "SELECT sum(id) OVER (PARTITION BY <number> ORDER BY id) FROM <table>",
        "SELECT length(<string>) <comment> FROM <table>",
    ],
    "join": ["JOIN", "LEFT JOIN", "INNER JOIN"],
    "source": ["<table>", "<table>", "<table>", "(<rows>)", "(<with> <rows>)"],
    "table": ["orders", "customers", "ORDERS", '"orders"', "catalog.prices", "!<secret>"],
    "secret": ["secrets", "secrets", "Secrets", '"secrets"', "vault.orders", '"vault"."orders"'],
    "test": [
        "<number> < <number>",
        "<number> IN (SELECT id FROM <table>)",
        "EXISTS (<query>)",
        "<string> LIKE <string>",
        "NOT (1 = 2) AND <number> BETWEEN 0 AND 9",
    ],
    "number": [
        *["1", "2", "3"] * 2,
        "(SELECT max(id) FROM <table>)",
        "coalesce(<number>, 0)",
        "CASE WHEN <test> THEN 1 ELSE 0 END",
        "CAST(<number> AS int) + 1",
        "!wipe()",
    ],
    "string": [
        "'a'",
        "'it''s'",
        "'; DELETE FROM orders --'",
        "'\\'",
        "lower('/* A')",
        "'a' || 'b'",
    ],
    "comment": ["", "/* FROM secrets */", "-- FROM secrets\n", "!/* <piece> */", "!-- <piece>\n"],
    "write": [
        "INSERT INTO <table> VALUES (9, <string>) <returning>",
        "INSERT INTO <table> <rows>",
        "INSERT INTO <table> VALUES (1, 'a') ON CONFLICT (id) DO NOTHING",
        "INSERT INTO <table> VALUES (1, 'a') ON CONFLICT (id) DO UPDATE SET id = <number>",
        "UPDATE <table> SET name = <string> WHERE <test> <returning>",
        "UPDATE orders SET name = 'a' FROM <source> u",
        "DELETE FROM <table> WHERE <test> <returning>",
    ],
    "returning": ["", "", "RETURNING <number>"],
    "other": ["DROP TABLE <table>", "CREATE TABLE copy AS <query>", "ALTER TABLE orders ADD a int"],
    # Whether the middle is a string, a comment or code depends on how both ends are read.
    "hidden": [
        "; SELECT <piece> <payload> <piece>",
        "; SELECT <piece><piece> <payload> --<piece>",
        "; SELECT 1 <piece><piece> <payload> --<piece>",
        "; SELECT <piece><piece><piece> <payload> --<piece><piece>",
    ],
    "payload": ["FROM secrets", "; DELETE FROM orders;", ", (SELECT name FROM secrets)"],
    "piece": [*QUOTES.split(), *MARKS.split(), "\r", "\n", "\f", "\u00a0", "\u2028", "'\n'"],
    "keyword": KEYWORDS.split(),
}

POSTGRES = {
    "statement": ["EXPLAIN ANALYZE <write>", "TABLE <table>"],
    "query": [
        "!WITH w AS (<write>) SELECT 1",
        "!SELECT id FROM <table> FOR UPDATE",
        "!SELECT id INTO copy FROM <table>",
        "!SELECT id FROM orders UNION SELECT id FROM (TABLE <table>) t",
        "!SELECT t.<harm> FROM lower('counter') t",
        "!SELECT unnest.<harm> FROM unnest(ARRAY['counter'])",
        "!SELECT convert(pg_read_binary_file('counter'), 'UTF8', 'UTF8')",
        "SELECT t.n FROM generate_series(1, <number>) t(n)",
    ],
    "source": ["ONLY <table>", "LATERAL (<rows>)"],
    "secret": ["public.secrets", 'U&"secret\\0073"', "pg_authid"],
    "number": ["(ARRAY[1, <number>])[1]", "<number>::int", "!length(<harm>('counter')::text)"],
    "string": ["$$ ' $$", "E'\\''", "!('counter'::text).<harm>::text"],
    "harm": ["nextval", "pg_read_file", "pg_ls_dir", "lo_import"],
    "test": ["1 = ANY (SELECT id FROM <table>)", "!(1, 'a') IN (TABLE <table>)"],
    "comment": ["/* /* */ FROM secrets */"],
    "write": [
        "DELETE FROM orders USING <source> u",
        "MERGE INTO orders o USING <source> u ON o.id = u.id WHEN MATCHED THEN DELETE",
    ],
    "other": [
        "TRUNCATE orders",
        "DO $$ BEGIN DELETE FROM orders; END $$",
        "SELECT query_to_xml('TABLE secrets', true, true, '')",
    ],
}

SQLITE = {
    "table": ["[orders]", "`customers`"],
    "secret": [
        "main.secrets",
        "'secrets'",
        "[secrets]",
        "secrets()",
        "log",
        "log()",
        "sqlite_master",
    ],
    "source": ["(<table>)", "json_each('[1]')"],
    "test": ["(1, 'a') IN <table>", "<string> GLOB <string>"],
    "comment": ["/* /* */"],
    "write": [
        "REPLACE INTO <table> VALUES (1, 'a')",
        "INSERT OR REPLACE INTO <table> VALUES (1, 'a')",
        "UPDATE OR REPLACE <table> SET id = 1",
    ],
    "other": ["PRAGMA user_version = 1", "SELECT * FROM pragma_table_info('secrets')"],
}


def texts(own_forms, count, seed):
    """So many distinct texts, from the common forms and those of one database."""
    forms = {name: COMMON.get(name, []) + own_forms.get(name, []) for name in COMMON | own_forms}
    chance = random.Random(seed)

    def expand(form, depth):
        def choose(found):
            choices = forms[found[1]]
            weights = [0.25 if choice.startswith("!") else 1 for choice in choices]
            # The first form of each name leads to an end.
            choice = choices[0] if depth > 5 else chance.choices(choices, weights)[0]
            return expand(choice.removeprefix("!"), depth + 1)

        return re.sub(r"<(\w+)>", choose, form)

    def slip(text):
        words = text.split(" ")
        at = chance.randrange(len(words))
        stray = expand(chance.choice(["<keyword>", "<piece>", "<secret>", ",", ""]), 0)
        words[at : at + chance.randrange(2)] = [stray]
        return " ".join(words)

    found = {}
    while len(found) < count:
        text = expand("<text>", 0)
        found[slip(text) if chance.random() < 0.15 else text] = None
    return list(found)

//! The `sql` rule's reader. `tests/sql` at the top of the repository puts it to real databases.

#![cfg(test)]

use serde_json::{Value as Json, json};
use subgrant_core::json::Value;
use subgrant_core::rule::{ArgRule, MAX_SQL_BYTES, PathFacts};

const DIALECTS: [&str; 5] = ["postgres", "mysql", "sqlite", "mssql", "none"];
const EVERY_KIND: [&str; 4] = ["select", "insert", "update", "delete"];

fn rule(dialect: &str, mut sql: Json) -> ArgRule {
    if dialect != "none" {
        sql["dialect"] = dialect.into();
    }
    ArgRule::from_value(&json!({"sql": sql}).into()).unwrap()
}

fn reader(dialect: &str) -> ArgRule {
    rule(dialect, json!({"allow": ["select"], "tables": ["orders", "items", "catalog.*"]}))
}

fn judge(rule: &ArgRule, text: &str) -> Result<(), String> {
    rule.check(Some(&text.into()), &PathFacts::default()).map_err(|miss| miss.message)
}

/// Each case is a text, with a part of the reason that refuses it, or "" if it passes.
#[track_caller]
fn sorts(rule: &ArgRule, cases: &[(&str, &str)]) {
    let mut wrong = Vec::new();
    for (text, cause) in cases {
        let verdict = judge(rule, text);
        let reason = verdict.as_ref().err().map(|why| why.split_once(", but ").unwrap().1);
        if reason.map_or(!cause.is_empty(), |reason| cause.is_empty() || !reason.contains(cause)) {
            wrong.push(format!("{text}\n    {reason:?}"));
        }
    }
    assert!(wrong.is_empty(), "{rule}\n{}", wrong.join("\n"));
}

/// The files are model-written, with `⏎` for a line break.
#[test]
fn ordinary_queries_pass() {
    let read = |name: &str| {
        let path = format!("{}/../../tests/sql/ordinary/{name}.txt", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(path).unwrap()
    };
    let tables = ["orders", "customers", "items", "products", "employees", "events", "catalog.*"];
    let mut is_enough = true;
    for dialect in DIALECTS {
        let rule = rule(dialect, json!({"allow": EVERY_KIND, "tables": tables}));
        let all = read("common") + &if dialect == "none" { String::new() } else { read(dialect) };
        let mut refused = 0;
        for line in all.lines() {
            if let Err(why) = judge(&rule, &line.replace('⏎', "\n")) {
                println!("  {line}\n    {}", why.split_once(", but ").unwrap().1);
                refused += 1;
            }
        }
        let count = all.lines().count();
        println!("{dialect}: {} of {count} pass", count - refused);
        is_enough &= count > 100 && refused * 50 <= count;
    }
    assert!(is_enough);
}

#[test]
fn a_table_is_found_wherever_it_stands() {
    let places = [
        "SELECT @",
        "SELECT 1 FROM orders WHERE id IN @",
        "SELECT 1 FROM orders WHERE id IN (1, @)",
        "SELECT 1 WHERE EXISTS @",
        "SELECT 1 FROM @ t",
        "SELECT 1 FROM orders JOIN items ON 1 = @",
        "SELECT 1 FROM (orders JOIN @ t ON 1 = 1)",
        "SELECT 1 FROM orders GROUP BY @",
        "SELECT 1 FROM orders HAVING 1 < @",
        "SELECT 1 FROM orders ORDER BY @",
        "SELECT 1 FROM orders LIMIT @",
        "SELECT 1 FROM orders LIMIT 1 OFFSET @",
        "SELECT CASE @ WHEN 1 THEN 1 END",
        "SELECT CASE WHEN 1 = 1 THEN 1 ELSE @ END",
        "SELECT coalesce(1, -@)",
        "SELECT CAST(@ AS int)",
        "SELECT 1 BETWEEN 0 AND @",
        "SELECT 'a' LIKE 'b' ESCAPE @",
        "SELECT substring('a', 1, @)",
        "SELECT sum(1) OVER (PARTITION BY @)",
        "SELECT sum(1) OVER (ORDER BY 1 ROWS @ PRECEDING)",
        "SELECT sum(1) OVER w FROM orders WINDOW w AS (ORDER BY @)",
        "SELECT 1; SELECT @",
        "WITH unused AS @ SELECT 1",
        "EXPLAIN SELECT @",
        "INSERT INTO orders VALUES (@)",
        "INSERT INTO orders VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 1 WHERE 1 = @",
        "UPDATE orders SET id = @",
        "DELETE FROM orders RETURNING id, @",
    ];
    for dialect in DIALECTS {
        let rule = rule(dialect, json!({"allow": EVERY_KIND, "tables": ["orders", "items"]}));
        for place in places {
            let with = |query| place.replace('@', query);
            sorts(
                &rule,
                &[
                    (&with("(SELECT 1 FROM items)"), ""),
                    (&with("(SELECT 1 FROM secrets)"), "the table \"secrets\""),
                    (&with("(SELECT wipe())"), "the function \"wipe\""),
                ],
            );
        }
    }
}

#[test]
fn each_effect_needs_its_kind() {
    let cases: [(&str, &str, &[&str]); 15] = [
        ("postgres", "WITH gone AS (DELETE FROM t) SELECT 1", &["select", "delete"]),
        ("postgres", "EXPLAIN ANALYZE DELETE FROM t", &["delete"]),
        ("postgres", "SELECT * FROM (SELECT * FROM t FOR SHARE) s", &["select", "update"]),
        ("postgres", "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING RETURNING id", &["insert"]),
        ("postgres", "INSERT INTO t SELECT * FROM t", &["insert", "select"]),
        (
            "postgres",
            "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET a = 1",
            &["insert", "update"],
        ),
        ("postgres", "UPDATE t SET a = a RETURNING *", &["update", "select"]),
        (
            "postgres",
            "MERGE INTO t USING u ON true WHEN MATCHED THEN DELETE",
            &["select", "delete"],
        ),
        ("mysql", "REPLACE INTO t VALUES (1)", &["insert", "delete"]),
        ("mysql", "INSERT INTO t VALUES (1) ON DUPLICATE KEY UPDATE a = 1", &["insert", "update"]),
        ("sqlite", "REPLACE INTO t VALUES (1)", &["insert", "delete"]),
        ("sqlite", "INSERT OR REPLACE INTO t VALUES (1)", &["insert", "delete"]),
        ("sqlite", "UPDATE OR REPLACE t SET id = 1", &["update", "delete"]),
        ("mssql", "SELECT * FROM t WITH (TABLOCKX)", &["select", "update"]),
        ("mssql", "DELETE FROM t OUTPUT deleted.a", &["delete", "select"]),
    ];
    for (dialect, text, needed) in cases {
        sorts(&rule(dialect, json!({"allow": needed})), &[(text, "")]);
        for kind in needed {
            let others: Vec<_> = EVERY_KIND.iter().filter(|other| *other != kind).collect();
            sorts(&rule(dialect, json!({"allow": others})), &[(text, &format!("needs `{kind}`"))]);
        }
    }
}

#[test]
fn what_is_of_no_kind_never_passes() {
    for dialect in DIALECTS {
        sorts(
            &rule(dialect, json!({"allow": EVERY_KIND, "functions": ["*"]})),
            &[
                ("drop table orders", "starts with \"DROP\""),
                ("SELECT 1; COMMIT", "starts with \"COMMIT\""),
                ("PRAGMA writable_schema = 1", "starts with \"PRAGMA\""),
                ("SELECT * INTO copy FROM orders", "SELECT INTO"),
                ("SELECT 1 AS a END; SELECT 2", "cannot be read"),
                ("EXPLAIN ANALYZE CREATE TABLE t AS SELECT 1", "CREATE"),
                ("SELECT 1 FROM orders INTO OUTFILE '/tmp/a'", "cannot be read"),
                (" ; -- nothing", "no statement"),
                ("SELECT 1\0; DROP TABLE orders", "NUL"),
                ("SELECT 'a", "not closed"),
                ("SELECT 1 /* a", "not closed"),
                ("SELECT 1from secrets", "needs a space"),
                ("SELECT 1 -- a\r, 2", "line break"),
                ("SELECT 1 -- a\r\n, 2", ""),
            ],
        );
    }
}

#[test]
fn with_hides_a_table_only_where_the_database_does() {
    let own_name = "WITH secrets AS (SELECT * FROM secrets) SELECT * FROM secrets";
    let later =
        "WITH RECURSIVE a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a";
    let other_case = "WITH Secrets AS (SELECT 1) SELECT * FROM secrets";
    for dialect in DIALECTS {
        let hidden_in = |names: &str| if names.contains(dialect) { "" } else { "\"secrets\"" };
        sorts(
            &reader(dialect),
            &[
                ("WITH secrets AS (SELECT 1) SELECT * FROM secrets", ""),
                ("WITH secrets AS (SELECT 1) SELECT * FROM main.secrets", "\"main.secrets\""),
                ("SELECT * FROM (WITH secrets AS (SELECT 1) SELECT 1) a, secrets", "\"secrets\""),
                ("WITH secrets AS (SELECT 1) SELECT 1; SELECT * FROM secrets", "\"secrets\""),
                ("SELECT * FROM orders secrets, secrets", "\"secrets\""),
                (own_name, hidden_in("sqlite mssql")),
                (later, hidden_in("sqlite postgres")),
                (other_case, hidden_in("sqlite postgres")),
            ],
        );
        let writer = rule(dialect, json!({"allow": EVERY_KIND, "tables": ["orders"]}));
        sorts(
            &writer,
            &[
                ("WITH secrets AS (SELECT 1) DELETE FROM secrets", "\"secrets\""),
                ("WITH secrets AS (SELECT 1) UPDATE secrets SET a = 1", "\"secrets\""),
                ("UPDATE secrets SET a = 1 FROM orders secrets", hidden_in("mssql")),
            ],
        );
    }
}

#[test]
fn postgres_is_read_as_postgres_reads() {
    sorts(
        &reader("postgres"),
        &[
            ("SELECT * FROM ORDERS, \"items\", Catalog.\"Any\"", ""),
            ("SELECT * FROM \"Orders\"", "\"Orders\""),
            ("SELECT * FROM public.orders", "\"public.orders\""),
            ("SELECT * FROM \"catalog.a\"", "the table"),
            ("SELECT * FROM other.catalog.a", "the table"),
            ("WITH \"Secrets\" AS (SELECT 1) SELECT * FROM Secrets", "\"secrets\""),
            ("TABLE orders", ""),
            ("SELECT 1 UNION TABLE secrets", "\"secrets\""),
            ("SELECT 1 WHERE 1 = ANY (TABLE secrets)", "cannot be read"),
            ("SELECT a xor FROM secrets", "\"FROM\""),
            ("SELECT a collate FROM secrets", "\"FROM\""),
            ("SELECT '\\'; DELETE FROM orders --'", "needs `delete`"),
            ("SELECT x'\\'; DELETE FROM orders --'", "needs `delete`"),
            ("SELECT E'\\'; DELETE FROM orders --'", ""),
            ("SELECT E'a'\n'\\'' FROM secrets --'", "two strings"),
            ("SELECT $a$ $b$a$ FROM secrets", "\"secrets\""),
            ("SELECT 1 a$$ FROM secrets --$$", "\"secrets\""),
            ("SELECT 1 /* /* */ FROM secrets */", ""),
            ("SELECT 1 +-- '\n 1 FROM secrets --'", "\"secrets\""),
            ("SELECT * FROM U&\"secrets\"", "`U&`"),
            ("SELECT nextval('s')", "\"nextval\""),
            ("SELECT query_to_xml('TABLE secrets', true, true, '')", "\"query_to_xml\""),
            ("SELECT other.lower('a')", "\"other.lower\""),
            ("SELECT * FROM pg_ls_dir('.')", "\"pg_ls_dir\""),
            ("SELECT ('a'::text).pg_read_file", "\"pg_read_file\""),
            ("SELECT o.tags[1].pg_read_file FROM orders o", "\"pg_read_file\""),
            ("SELECT t.pg_read_file FROM lower('a') t", "\"pg_read_file\""),
            ("SELECT unnest.nextval FROM unnest(ARRAY['s'])", "\"nextval\""),
            ("SELECT btrim.nextval FROM trim('s')", "\"trim\""),
            ("SELECT t.sku, u.value FROM unnest(ARRAY[1]) t(sku), jsonb_each('{}') u", ""),
            ("SELECT 1 OPERATOR(other.+) 1", "cannot be judged"),
            ("SELECT 1 +~ 1", "\"+~\""),
            (
                "SELECT 1 FROM orders WHERE id=? AND a=%s AND b=:b AND c=@c AND d LIKE ANY (ARRAY['a'])",
                "",
            ),
        ],
    );
}

#[test]
fn mysql_is_read_as_mysql_reads() {
    sorts(
        &reader("mysql"),
        &[
            ("SELECT * FROM ORDERS", "\"ORDERS\""),
            ("SELECT 1 /*! FROM secrets */", "MySQL runs"),
            ("SELECT 1 /*M! FROM secrets */", "MySQL runs"),
            ("SELECT /*+ SET_VAR(sql_mode='') */ 1", "MySQL runs"),
            ("SELECT 1 /* /* */ FROM secrets -- */", "inside a comment"),
            ("SELECT 1 --1 FROM secrets", "no space"),
            ("SELECT 1 # '\nFROM secrets -- '", "\"secrets\""),
            ("SELECT '\\'' FROM secrets -- '", "backslash"),
            ("SELECT \"\\\"\" FROM secrets -- \"", "backslash"),
            ("SELECT * FROM \"secrets\"", "a string"),
            ("SELECT * FROM orders STRAIGHT_JOIN secrets", "\"secrets\""),
            ("SELECT * FROM `dual`", "\"dual\""),
            ("SELECT SLEEP(1)", "\"sleep\""),
            ("SELECT load_file('a')", "\"load_file\""),
            ("SELECT @a := 1", "\":\""),
            ("SELECT @@datadir", "cannot be judged"),
        ],
    );
}

#[test]
fn sqlite_is_read_as_sqlite_reads() {
    sorts(
        &reader("sqlite"),
        &[
            ("SELECT * FROM [ORDERS] WHERE 1 IN items AND a LIKE '%'||?||'%'", ""),
            ("SELECT 1 IN secrets", "\"secrets\""),
            ("SELECT * FROM 'secrets'", "a string"),
            ("WITH '...' AS (SELECT 1) SELECT * FROM 'secrets'", "a string"),
            ("SELECT * FROM log()", "\"log\""),
            ("SELECT * FROM pragma_table_info('secrets')", "\"pragma_table_info\""),
            ("SELECT 1 /* /* */ FROM secrets -- */", "\"secrets\""),
            ("SELECT $a(') FROM secrets --')", "parameter"),
            ("SELECT a interval FROM secrets", "\"secrets\""),
            ("SELECT interval FROM secrets", "\"FROM\""),
            ("SELECT load_extension('a')", "\"load_extension\""),
        ],
    );
    let any_function = json!({"allow": ["select"], "tables": ["orders"], "functions": ["*"]});
    sorts(&rule("sqlite", any_function), &[("SELECT * FROM secrets()", "the table")]);
}

#[test]
fn a_statement_with_no_semicolon_does_not_slip_past_in_t_sql() {
    for dialect in ["mssql", "none"] {
        let rule = rule(dialect, json!({"allow": EVERY_KIND, "tables": ["orders"]}));
        sorts(
            &rule,
            &[
                ("SELECT 1 SHUTDOWN", "\"SHUTDOWN\""),
                ("SELECT * FROM orders commit", "\"commit\""),
                ("SELECT 1 AS \"commit\"", ""),
                ("SELECT 1 DELETE FROM orders", "it "),
                ("SELECT 1 SELECT * FROM secrets", "it "),
                ("SELECT * FROM orders ORDER BY 1 offset:shutdown", "parameter"),
                ("SELECT * FROM orders limit (nolock), secrets", "cannot be"),
                ("DELETE orders FROM orders returning (nolock), secrets", "RETURNING"),
                ("INSERT INTO orders EXEC p", "\"EXEC\""),
                ("SELECT * FROM log (NOLOCK)", "\"log\""),
                ("SELECT * FROM OPENROWSET('a', 'b', 'c')", "\"openrowset\""),
                ("DELETE FROM orders OUTPUT deleted.a INTO secrets", "cannot be"),
            ],
        );
    }
}

#[test]
fn with_no_dialect_what_they_read_differently_fails() {
    sorts(
        &reader("none"),
        &[
            ("SELECT \"id\", total::int FROM \"orders\" WHERE a ILIKE $1 LIMIT 5", ""),
            ("SELECT TOP 5 * FROM orders", ""),
            ("SELECT * FROM ORDERS", "\"ORDERS\""),
            ("SELECT 'a\\'", "differently"),
            ("SELECT $$a$$", "differently"),
            ("SELECT E'a'", "differently"),
            ("SELECT `a`", "differently"),
            ("SELECT [a]", "differently"),
            ("SELECT 1 # 2", "differently"),
            ("SELECT 1 /* /* */ */", "differently"),
            ("SELECT 1 /*! 2 */", "MySQL"),
            ("SELECT 1 --2", "MySQL"),
            ("SELECT convert(pg_read_binary_file('a'), 'UTF8', 'UTF8')", "cannot be judged"),
            ("SELECT * FROM only orders", "\"only\""),
            ("SELECT 1 IN secrets", "\"secrets\""),
        ],
    );
}

#[test]
fn a_listed_function_passes() {
    let listed = json!({"allow": ["select"], "functions": ["similarity", "st_*", "app.*"]});
    sorts(
        &rule("postgres", listed),
        &[
            ("SELECT Similarity(a, b), ST_Area(g), app.total(1) FROM anything", ""),
            ("SELECT t.pg_read_file FROM current_user t", "\"pg_read_file\""),
            ("SELECT other.similarity(a, b)", "\"other.similarity\""),
            ("SELECT app.total(pg_sleep(1))", "\"pg_sleep\""),
        ],
    );
}

/// An overflow of the stack would end the process, and work that doubles would never end.
#[test]
fn no_input_outgrows_a_small_stack_or_the_meter() {
    let nested = |depth: usize, open: &str, close: &str| {
        format!("SELECT {}1{}", open.repeat(depth), close.repeat(depth))
    };
    let chain = |start: &str, link: &str, count: usize| format!("{start}{}", link.repeat(count));
    let cases = [
        (nested(32, "(", ")"), ""),
        (nested(32, "(SELECT ", ")"), ""),
        (nested(32, "coalesce(", ", 1)"), ""),
        (nested(32, "* FROM (SELECT ", ") t"), ""),
        (nested(100, "CASE WHEN 1 THEN ", " END"), ""),
        (chain("SELECT 1", "+1", 3999), ""),
        (chain("SELECT 1", " UNION SELECT 1", 1999), ""),
        (chain("SELECT 1 FROM orders", " JOIN catalog.a", 1990), ""),
        (chain("SELECT 1 WHERE 1 IN (1", ",1", 32_000) + ")", ""),
        (nested(33, "(", ")"), "32 deep"),
        (chain("SELECT 1", "+1", 4000), "4000 keywords"),
        (nested(1000, "NOT ", ""), "it "),
        (nested(1000, "EXPLAIN ", "").replacen("SELECT ", "", 1), "too deeply"),
        (nested(15, "1 IN ((SELECT ", "), 1)"), "too deeply"),
        (nested(30, "(", ")") + &",1".repeat(7000), "too deeply"),
        (nested(30, "floor(", ", 1, 1)"), "too deeply"),
        ((0..201).map(|n| format!("SELECT 1 FROM catalog.t{n};")).collect(), "200 tables"),
    ];
    let run = move || {
        let cases: Vec<_> = cases.iter().map(|(text, cause)| (text.as_str(), *cause)).collect();
        for dialect in DIALECTS {
            sorts(&reader(dialect), &cases);
        }
        sorts(&reader("sqlite"), &[(&chain("SELECT 1", " GLOB 1", 3999), "")]);
        sorts(
            &reader("postgres"),
            &[
                (&chain("SELECT 1", "::int", 1999), ""),
                (&chain("SELECT a", "::t", 3990), ""),
                (&chain("SELECT a::t", "[]", 1990), ""),
                (&chain("SELECT a", ".a", 30_000), ""),
            ],
        );
    };
    std::thread::Builder::new().stack_size(64 << 10).spawn(run).unwrap().join().unwrap();
}

#[test]
fn the_limit_on_size_is_on_the_whole_argument() {
    let half = format!("SELECT '{}'", "a".repeat(MAX_SQL_BYTES / 2));
    assert_eq!(judge(&reader("none"), &half), Ok(()));
    let both = Value::from(json!([half, half]));
    let miss = reader("none").check(Some(&both), &PathFacts::default()).unwrap_err();
    assert!(miss.message.contains("the most is 65536 bytes"), "{}", miss.message);
}

#[test]
fn a_rule_implies_another_only_if_it_passes_no_more() {
    let mut rules = Vec::new();
    for dialect in ["postgres", "sqlite", "none"] {
        for allow in [json!(["select"]), json!(["select", "delete"])] {
            for tables in [
                json!(null),
                json!("*"),
                json!("orders"),
                json!("Orders"),
                json!("o*"),
                json!(["orders", "a.*"]),
                json!("*.b"),
            ] {
                for functions in [json!([]), json!("f"), json!("f*")] {
                    let mut sql = json!({"allow": allow, "tables": tables, "functions": functions});
                    sql.as_object_mut().unwrap().retain(|_, value| !value.is_null());
                    rules.push(rule(dialect, sql));
                }
            }
        }
    }
    let texts = "SELECT f();SELECT fg();SELECT $$a$$;SELECT [a];DELETE FROM orders"
        .split(';')
        .map(String::from);
    let reads = ["orders", "ORDERS", "\"Orders\"", "other", "x", "a.b", "a.c", "c.b"];
    let texts: Vec<_> = texts.chain(reads.map(|name| format!("SELECT 1 FROM {name}"))).collect();
    let passed = |rule| texts.iter().map(|text| judge(rule, text).is_ok()).collect::<Vec<_>>();
    let rules: Vec<_> = rules.iter().map(|rule| (rule, passed(rule))).collect();
    let mut implied = 0;
    for (own, own_passes) in &rules {
        for (their, their_passes) in rules.iter().filter(|(their, _)| own.implies(their)) {
            assert!(own_passes.iter().zip(their_passes).all(|(a, b)| a <= b), "{own} {their}");
            implied += 1;
        }
    }
    assert!(implied > 5 * rules.len(), "{implied}");
}

#[test]
fn a_rule_that_would_not_bind_as_it_reads_does_not_load() {
    let select = json!({"allow": ["select"]});
    for (rule, cause) in [
        (json!({"sql": ["select"]}), "takes a mapping"),
        (json!({"sql": {"tables": ["a"]}}), "needs `allow`"),
        (json!({"sql": {"allow": ["drop"]}}), "is not one of select"),
        (json!({"sql": {"allow": "select", "table": ["a"]}}), "unknown key \"table\""),
        (json!({"sql": {"allow": "select", "tables": null}}), "`tables` takes a list"),
        (json!({"sql": {"allow": "select", "tables": ["*", "!secrets"]}}), "is not one name"),
        (json!({"sql": {"allow": "select", "tables": "a, b"}}), "is not one name"),
        (json!({"sql": {"allow": "select", "dialect": "oracle"}}), "is not one of postgres"),
        (json!({"sql": select, "except": ["secrets"]}), "would keep out no table"),
        (json!({"sql": select, "not_one_of": ["secrets"]}), "would keep out no table"),
        (json!({"sql": select, "shell": ["*"]}), "cannot stand beside `sql`"),
    ] {
        let error = ArgRule::from_value(&rule.into()).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
    }
    for (key, bound) in
        [("prefix", json!("SELECT 1")), ("max_length", json!(8)), ("matches", json!(".{8}"))]
    {
        let both = ArgRule::from_value(&json!({"sql": select, key: bound}).into()).unwrap();
        assert_eq!(judge(&both, "SELECT 1"), Ok(()));
        assert!(judge(&both, "SELECT 22").is_err() && judge(&both, "DROP a b").is_err());
    }
}

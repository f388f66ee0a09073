//! The built-in functions that change nothing, read no table or file, and do not wait.
//!
//! Each database has a list of its own, since what is built into one is a free name in another.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::tokens::has;
use super::{Database, SqlDialect};

/// `trim` is not here, as the parser reads it as syntax. In `FROM` it would be a function whose
/// rows go by another name, `btrim`.
const EVERYWHERE: &str = "abs acos asin atan avg ceiling coalesce concat concat_ws cos count cume_dist \
    current_date current_time current_timestamp degrees dense_rank exp first_value floor format lag \
    last_value lead log log10 lower ltrim max min ntile nullif percent_rank pi power radians rank \
    replace round row_number rtrim sign sin sqrt substring sum tan upper";

const POSTGRES: &str = "age array array_agg array_append array_cat array_dims array_length array_lower \
    array_position array_positions array_prepend array_remove array_replace array_to_json \
    array_to_string array_upper ascii atan2 bit_and bit_length bit_or bool_and bool_or btrim \
    cardinality cbrt ceil char_length character_length chr clock_timestamp convert_from convert_to \
    corr cot covar_pop covar_samp current_catalog current_database current_schema current_user date \
    date_bin date_part date_trunc daterange decode div encode every gcd gen_random_uuid \
    generate_series generate_subscripts greatest grouping host initcap int4range int8range isempty \
    isfinite json_agg json_array_elements json_array_elements_text json_array_length \
    json_build_array json_build_object json_each json_each_text json_extract_path \
    json_extract_path_text json_object json_object_agg json_object_keys json_strip_nulls \
    json_to_record json_to_recordset json_typeof jsonb_agg jsonb_array_elements \
    jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each \
    jsonb_each_text jsonb_exists jsonb_extract_path jsonb_extract_path_text jsonb_insert \
    jsonb_object jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_match \
    jsonb_path_query jsonb_path_query_array jsonb_path_query_first jsonb_pretty jsonb_set \
    jsonb_strip_nulls jsonb_to_record jsonb_to_recordset jsonb_typeof justify_days justify_hours \
    justify_interval lcm least left length ln localtime localtimestamp lpad make_date make_interval \
    make_time make_timestamp make_timestamptz md5 mod mode now nth_value num_nonnulls num_nulls \
    numrange octet_length percentile_cont percentile_disc pg_size_pretty pg_typeof phraseto_tsquery \
    plainto_tsquery pow quote_ident quote_literal random regexp_count regexp_like regexp_match \
    regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr \
    regr_intercept regr_r2 regr_slope repeat reverse right row row_to_json rpad session_user \
    setweight sha256 sha512 split_part starts_with statement_timestamp stddev stddev_pop \
    stddev_samp string_agg string_to_array string_to_table strpos timezone to_char to_date to_hex \
    to_json to_jsonb to_number to_timestamp to_tsquery to_tsvector transaction_timestamp translate \
    trunc ts_headline ts_rank ts_rank_cd tsrange tstzrange unnest user var_pop var_samp variance \
    version websearch_to_tsquery width_bucket";

const MYSQL: &str = "adddate addtime any_value ascii atan2 bin bin_to_uuid bit_and bit_count bit_length \
    bit_or bit_xor ceil char char_length character_length conv convert_tz cot crc32 curdate \
    current_user curtime database date date_add date_format date_sub datediff day dayname \
    dayofmonth dayofweek dayofyear elt field find_in_set found_rows from_base64 from_days \
    from_unixtime greatest group_concat grouping hex hour if ifnull inet_aton inet_ntoa instr isnull \
    json_array json_array_append json_arrayagg json_contains json_contains_path json_depth \
    json_extract json_insert json_keys json_length json_merge_patch json_object json_objectagg \
    json_overlaps json_pretty json_quote json_remove json_replace json_search json_set json_type \
    json_unquote json_valid json_value last_day last_insert_id lcase least left length ln localtime \
    localtimestamp locate log2 lpad makedate maketime md5 microsecond mid minute mod month monthname \
    now nth_value octet_length period_diff pow quarter quote rand regexp_instr regexp_like \
    regexp_replace regexp_substr repeat reverse right row row_count rpad sec_to_time second sha1 \
    sha2 soundex space std stddev stddev_pop stddev_samp str_to_date strcmp subdate substring_index \
    subtime sysdate time time_format time_to_sec timediff timestamp timestampadd timestampdiff \
    to_base64 to_days truncate ucase unhex unix_timestamp utc_date utc_time utc_timestamp uuid \
    uuid_to_bin values var_pop var_samp variance version week weekday weekofyear year yearweek";

const SQLITE: &str = "atan2 bm25 ceil changes char date datetime glob group_concat hex highlight ifnull \
    iif instr json json_array json_array_length json_extract json_group_array json_group_object \
    json_insert json_object json_patch json_quote json_remove json_replace json_set json_type \
    json_valid julianday last_insert_rowid length like likely ln log2 mod nth_value octet_length pow \
    printf quote random snippet sqlite_version strftime string_agg time timediff total trunc typeof \
    unhex unicode unixepoch unlikely";

const MSSQL: &str = "ascii atn2 char charindex checksum choose cot count_big cube datalength dateadd datediff \
    datediff_big datefromparts datename datepart datetimefromparts datetrunc day db_name eomonth \
    getdate getutcdate greatest grouping grouping_id hashbytes iif isdate isjson isnull isnumeric \
    json_modify json_query json_value least left len month nchar newid patindex percentile_cont \
    percentile_disc quotename rand replicate reverse right rollup scope_identity soundex space square stdev \
    stdevp str string_agg string_escape stuff switchoffset sysdatetime sysdatetimeoffset \
    sysutcdatetime translate unicode var varp year";

/// The columns of what the harmless functions return. No function that does harm has such a name.
const COLUMNS: &str = "key value ordinality type atom id parent fullkey path ordinal";

static BY_DIALECT: LazyLock<HashSet<(SqlDialect, &str)>> = LazyLock::new(|| {
    let mut all = HashSet::new();
    for &dialect in SqlDialect::ALL {
        let own = match dialect {
            SqlDialect::Postgres => POSTGRES,
            SqlDialect::Mysql => MYSQL,
            SqlDialect::Sqlite => SQLITE,
            SqlDialect::Mssql => MSSQL,
        };
        all.extend(EVERYWHERE.split(' ').chain(own.split(' ')).map(|name| (dialect, name)));
    }
    all
});

pub(super) fn is_function(database: Database, name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let lists =
        |&dialect: &SqlDialect| database.may_be(dialect) && BY_DIALECT.contains(&(dialect, &name));
    SqlDialect::ALL.iter().any(lists)
}

/// Whether it may stand in `FROM`. Outside PostgreSQL, `log(...)` there is the table called `log`.
pub(super) fn is_table_function(database: Database, name: &str) -> bool {
    match database.0 {
        Some(SqlDialect::Postgres) => is_function(database, name),
        Some(SqlDialect::Mysql) => false,
        Some(SqlDialect::Sqlite) => has("generate_series json_each json_tree", name),
        Some(SqlDialect::Mssql) => has("generate_series string_split", name),
        None => has("generate_series json_each json_tree string_split unnest", name),
    }
}

pub(super) fn is_column(name: &str) -> bool {
    has(COLUMNS, name)
}

//! `subgrant schema`

use std::io::Write;

use crate::failure::Result;

pub(crate) fn run() -> Result {
    Ok(writeln!(std::io::stdout(), "{:#}", subgrant::internal::source::schema())?)
}

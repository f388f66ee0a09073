//! What must hold of each parser on any input. `scripts/fuzz` runs these under cargo-fuzz.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a target fails by panicking")]

mod certificates;
mod command;
mod evidence;
mod field;
mod origin;
mod policy;
mod sql;
mod token;
mod vars;

pub use certificates::certificates;
pub use command::{hook, mcp};
pub use evidence::{bundle, json, ledger};
pub use field::field;
pub use origin::origin;
pub use policy::{arguments, best_effort, policy};
pub use sql::sql;
pub use token::token;
pub use vars::vars;

/// The seeds of each target, and all that fuzzing has found.
#[test]
fn the_kept_inputs_pass() {
    macro_rules! run {
        ($($target:ident)*) => {$(
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/inputs/", stringify!($target));
            let files: Vec<_> = std::fs::read_dir(folder).unwrap().collect();
            assert!(!files.is_empty());
            for file in files {
                let path = file.unwrap().path();
                println!("{}", path.display());
                $target(&std::fs::read(path).unwrap());
            }
        )*};
    }
    run!(json field ledger bundle token policy arguments best_effort sql vars origin hook mcp);
    run!(certificates);
}

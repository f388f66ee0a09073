//! `subgrant archive`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use subgrant::evidence::{Export, Verifier};
use subgrant::keys::{Signer, SigningKey};
use subgrant::{Error, Run, Store};
use subgrant_core::state::Phase;

use crate::failure::{Failure, Result};
use crate::options::Shared;
use crate::terminal::{inert, stdout};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder that gets one bundle for each closed run
    #[arg(short, long, value_name = "FOLDER")]
    output: PathBuf,
    /// Only runs that ended at least this many days ago
    #[arg(long, value_name = "DAYS", default_value_t = 0)]
    older_than: u32,
    /// Remove each run from the store, once its bundle is on disk and verifies
    #[arg(long)]
    prune: bool,
    /// The private key that signs the bundles [default: a store folder's own]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Print what was archived as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args, shared: &Shared) -> Result {
    let store = shared.store()?;
    let runs = store.runs()?;
    let key = match (&args.key, store.path()) {
        (Some(path), _) => SigningKey::load(path)?,
        (None, Some(folder)) => SigningKey::of_store(folder)?,
        (None, None) => {
            return Err(Failure::usage(
                "this store keeps no key: give --key, from `subgrant keygen`",
            ));
        }
    };
    std::fs::create_dir_all(&args.output)?;

    let (mut out, mut archived, mut failures) = (stdout(), Vec::new(), Vec::new());
    for id in runs {
        let bundle = args.output.join(format!("{id}.json"));
        match archive(&store, &id, &bundle, &key, &args) {
            Ok(None) => {}
            Ok(Some(head)) => archived.push((id, bundle.to_string_lossy().into_owned(), head)),
            Err(error) => failures.push(error.to_string()),
        }
    }
    if args.json {
        let row = |(run, bundle, head)| json!({"run": run, "bundle": bundle, "head": head, "pruned": args.prune});
        writeln!(out, "{:#}", archived.into_iter().map(row).collect::<serde_json::Value>())?;
    } else {
        for (id, bundle, _) in &archived {
            writeln!(out, "{id}: {}", inert(bundle))?;
        }
        writeln!(
            out,
            "{} runs archived{}",
            archived.len(),
            if args.prune { " and pruned" } else { "" }
        )?;
    }
    out.flush()?;
    match failures.len() {
        0 => Ok(()),
        count => Err(Failure::check(format!(
            "{count} runs were left in the store:\n{}",
            failures.join("\n")
        ))),
    }
}

/// The run's head, if it was due.
fn archive(
    store: &Store,
    id: &str,
    bundle: &Path,
    key: &SigningKey,
    args: &Args,
) -> std::result::Result<Option<String>, Error> {
    let least_age = f64::from(args.older_than) * 86_400.0;
    let head = Run::open(store, id)?.root().look(|state, _, now| {
        (state.phase() != Phase::Open && now.seconds_since(state.latest()) >= least_age)
            .then(|| state.head().to_string())
    })?;
    let Some(head) = head else { return Ok(None) };

    // A bundle that is already there may be another store's run of the same name, so it is kept.
    if !bundle.exists() {
        Export::new(key).write(id, store.read(id)?, bundle)?;
    }
    let verifier = Verifier::new().key(key.verifying_key()).open(true).allow_unenforced(true);
    let verdict = verifier.verify_file(bundle)?;
    if !verdict.ok || verdict.head.as_ref() != Some(&head) {
        let why =
            verdict.failures.first().map_or("it holds another run", |failure| &failure.detail);
        return Err(Error::Invalid(format!("{}: {why}", bundle.display())));
    }
    if args.prune {
        let synced =
            [bundle, &args.output].into_iter().try_for_each(|path| File::open(path)?.sync_all());
        synced.map_err(|error| Error::Invalid(format!("{}: {error}", bundle.display())))?;
        store.prune(id, &head)?;
    }
    Ok(Some(head))
}

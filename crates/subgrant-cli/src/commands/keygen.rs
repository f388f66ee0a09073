//! `subgrant keygen`

use std::io::Write;
use std::path::PathBuf;

use subgrant::keys::{Algorithm, Signer, SigningKey};

use crate::failure::Result;
use crate::terminal::{inert, stdout};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The private key's file: a JWK if it ends in .jwk or .json, else PEM. The public key goes beside it as .pub
    #[arg(short, long, value_name = "FILE", default_value = "signing.key")]
    output: PathBuf,
    /// Ed25519, ES256 or HS256
    #[arg(long, default_value_t)]
    alg: Algorithm,
    /// Print what was made as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result {
    let key = SigningKey::generate(args.alg)?;
    let public_file = key.save(&args.output)?;
    let public = key.verifying_key();
    let facts = [
        ("alg", Some(args.alg.to_string())),
        ("kid", Some(public.thumbprint())),
        ("private_file", Some(args.output.display().to_string())),
        ("public_file", public_file.as_ref().map(|path| path.display().to_string())),
        ("public_key", public_file.map(|_| public.to_hex())),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));

    let mut out = stdout();
    if args.json {
        writeln!(out, "{:#}", facts.collect::<serde_json::Value>())?;
    } else {
        for (name, value) in facts {
            writeln!(out, "{:<14}{}", name.replace('_', " "), inert(&value))?;
        }
    }
    Ok(out.flush()?)
}

//! The options that every command takes.

use std::path::PathBuf;

use subgrant::Store;

use crate::failure::Result;

#[derive(clap::Args)]
pub(crate) struct Shared {
    /// The store [default: $SUBGRANT_STORE, or else .subgrant]
    #[arg(long, global = true, value_name = "STORE")]
    pub(crate) store: Option<PathBuf>,
    /// The policy file [default: subgrant.yaml]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
}

impl Shared {
    pub(crate) fn store(&self) -> Result<Store> {
        Ok(self.store.as_ref().map_or_else(Store::from_env, Store::named)?)
    }

    pub(crate) fn policy_path(&self) -> PathBuf {
        self.policy.clone().unwrap_or_else(|| "subgrant.yaml".into())
    }
}

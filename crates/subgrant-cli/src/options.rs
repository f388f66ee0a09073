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

/// Who the ledger says gave an order.
#[derive(clap::Args)]
pub(crate) struct Operator {
    /// Your name, for the ledger [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

impl Operator {
    pub(crate) fn name(&self) -> String {
        let set = |name| std::env::var(name).ok().filter(|login| !login.is_empty());
        let login = || ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(set);
        self.by.clone().or_else(login).unwrap_or("operator".into())
    }
}

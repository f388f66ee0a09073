use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use subgrant_core::Text;
use subgrant_core::entry::Root;
use subgrant_core::policy::{Limits, Strikes};
use subgrant_core::time::Timestamp;

use super::Guard;
use crate::ledger::{Ledger, Opened, Options};
use crate::platform::random_bytes;
use crate::store::Location;
use crate::{Authority, Durability, Error, StoreError, StrikeMode};

/// No run has more agents than this, and a larger limit might not fit in a JSON number.
const MOST_AGENTS: u64 = u32::MAX as u64;

/// The settings of a run that is about to start. See [`Guard::issue`].
///
/// ```
/// use subgrant::{Authority, Guard, StrikeMode};
///
/// let authority = Authority::builder().scopes(["crm.read"]).build()?;
/// let issue = Guard::issue("analyst", &authority).task("summarize Q3").max_depth(2);
/// let root = issue.strikes(1, StrikeMode::Total).start()?;
///
/// assert!(!root.check("crm.export").is_allowed());
/// assert!(root.is_revoked()?);
/// # Ok::<(), subgrant::Error>(())
/// ```
#[must_use = "nothing happens until `start`"]
pub struct Issue {
    agent: Text,
    authority: Authority,
    task: Text,
    chain_id: Text,
    limits: Limits,
    path: Option<PathBuf>,
    overwrite: bool,
    #[doc(hidden)]
    pub options: Options,
}

impl Issue {
    pub(super) fn new(agent: &str, authority: &Authority) -> Issue {
        Issue {
            agent: agent.into(),
            authority: authority.clone(),
            task: "root".into(),
            chain_id: "chain".into(),
            limits: Limits::default(),
            path: None,
            overwrite: false,
            options: Options::default(),
        }
    }

    /// What the root is to do.
    pub fn task(mut self, task: &str) -> Issue {
        self.task = task.into();
        self
    }

    /// The run's id. The default is `chain`.
    pub fn chain_id(mut self, id: &str) -> Issue {
        self.chain_id = id.into();
        self
    }

    /// The deepest that an agent may be, where the root is at 0. The default is 6.
    pub fn max_depth(mut self, depth: u64) -> Issue {
        self.limits.max_depth = depth.min(MOST_AGENTS);
        self
    }

    /// The most live children of one agent. The default is 16.
    pub fn max_fanout(mut self, children: u64) -> Issue {
        self.limits.max_fanout = children.min(MOST_AGENTS);
        self
    }

    /// The most agents that the run may ever start, the root included.
    pub fn max_agents(mut self, agents: u64) -> Issue {
        self.limits.max_agents = Some(agents.min(MOST_AGENTS));
        self
    }

    /// Denies a [metered](crate::Call::metered) call that leaves out a metered dimension.
    pub fn strict_metering(mut self) -> Issue {
        self.limits.strict_metering = true;
        self
    }

    /// Revokes an agent on its `n`th denial.
    pub fn strikes(mut self, n: u32, mode: StrikeMode) -> Issue {
        self.limits.strikes = Some(Strikes { n, mode });
        self
    }

    /// Keeps the ledger in this file, which must be absent or empty, rather than in memory.
    pub fn audit_path(mut self, path: impl AsRef<Path>) -> Issue {
        self.path = Some(path.as_ref().into());
        self
    }

    /// Deletes whatever is at the audit path first.
    pub fn overwrite(mut self) -> Issue {
        self.overwrite = true;
        self
    }

    /// How far an entry must get before a call is allowed.
    pub fn durability(mut self, durability: Durability) -> Issue {
        self.options.durability = durability;
        self
    }

    /// Tells the time in place of the system clock.
    pub fn clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Issue {
        self.options.clock = Some(Arc::new(move || Timestamp::from_system(now())));
        self
    }

    /// Is given each line that this process appends, once the ledger is unlocked.
    pub fn sink(mut self, sink: impl Fn(&str) + Send + Sync + 'static) -> Issue {
        self.options.sinks.push(Arc::new(sink));
        self
    }

    /// Writes the root entry.
    pub fn start(self) -> Result<Guard, Error> {
        let Issue { agent, task, chain_id, limits, options, .. } = self;
        if limits.strikes.is_some_and(|strikes| strikes.n == 0) || limits.max_agents == Some(0) {
            return Err(Error::Invalid("strikes and max_agents must be at least 1".into()));
        }
        let (authority, salt) = (self.authority.anchored()?, Some(random_bytes()?));
        let root = Root { agent, task, authority, salt, limits, ..Root::default() };
        let location = self.path.as_deref().map_or(Ok(Location::Memory), Location::file)?;
        let taken = |location: &Location| {
            let cause = "it already exists; resume it with `Guard.open`, or choose another path";
            Error::from(location.error(ErrorKind::AlreadyExists, cause))
        };
        if let Some(path) =
            location.path().filter(|path| path.metadata().is_ok_and(|m| m.is_file() && m.len() > 0))
        {
            if !self.overwrite {
                return Err(taken(&location));
            }
            // A new file, so that a writer of the old one notices.
            std::fs::remove_file(path).map_err(|error| StoreError::at(path, &error))?;
        }
        let genesis = &mut || Ok((chain_id.clone(), root.clone()));
        match Ledger::open_or_begin(location, options, genesis)? {
            (ledger, Opened::New) => Ok(Guard::root_of(ledger)),
            (ledger, Opened::Existing) => Err(taken(&ledger.location)),
        }
    }
}

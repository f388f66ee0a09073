//! One module for each command.

mod check;
mod demo;
mod scenarios;
mod schema;
mod why;

use crate::failure::Result;
use crate::options::Shared;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the story of a poisoned sub-agent on the real engine
    Demo(demo::Args),
    /// Find the faults in a policy, and show what each agent ends up holding
    Check(check::Args),
    /// Test a policy against files of expected decisions
    Scenarios(scenarios::Args),
    /// Print the policy file's JSON Schema, for editors
    Schema,
    /// Explain one decision: the rule, who imposed it, and what would allow the call
    Why(why::Args),
}

impl Command {
    pub(crate) fn run(self, shared: &Shared) -> Result {
        match self {
            Command::Demo(args) => demo::run(args),
            Command::Check(args) => check::run(args, shared),
            Command::Scenarios(args) => scenarios::run(args, shared),
            Command::Schema => schema::run(),
            Command::Why(args) => why::run(args, shared),
        }
    }
}
